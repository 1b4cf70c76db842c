"""`goalrun init`."""

from argparse import Namespace
from pathlib import Path

from goalrun.adopting import template
from goalrun.adopting.draft import Draft, put_files
from goalrun.adopting.peers import from_task
from goalrun.adopting.repository import Wishes, from_repository
from goalrun.cli.output import Result
from goalrun.errors import UsageError
from goalrun.goal.load import check_paths, layout_problems, load_goal
from goalrun.settings import load_settings
from goalrun.storage import sealing
from goalrun.storage.holding import scratch
from goalrun.storage.vault import Vault

_FOR_REPOSITORIES = ("solution", "tests", "score", "run", "cases", "answers", "minimise")


def init(arguments: Namespace) -> Result:
    root = (arguments.root / arguments.folder).resolve()
    if (root / "goal.md").exists():
        raise UsageError(
            f"{root} already has goal.md. Nothing was written: `goalrun check` reads it."
        )
    vault, draft = Vault(root), _draft(root, arguments)
    vault.prepare()
    draft.write()
    vault.claim()
    for (split, part), files in draft.sealed.items():
        with scratch(vault.path) as folder:
            put_files(folder, files)
            sealing.seal_by_hand(vault, split, part, folder)
    if arguments.template and load_settings(root, {}).branch:
        template.ensure_repository(root)
    problems = _problems(root)
    then = (
        "Mend that, then run `goalrun cycle`."
        if problems
        else "There, run `goalrun cycle`: it prints what to do."
    )
    data = {
        "path": str(root),
        "template": arguments.template,
        "notes": draft.notes,
        "problems": problems,
    }
    return Result(data, "\n".join([f"{root} is a new campaign.", *draft.notes, *problems, then]))


def _draft(root: Path, arguments: Namespace) -> Draft:
    def path(given: str | None) -> Path | None:
        return arguments.root / given if given else None

    source = path(arguments.source)
    if source and not source.exists():
        raise UsageError(
            f"{source} does not exist. --from takes a task folder, or a Markdown brief."
        )
    is_task = bool(source and source.is_dir())
    unusable = [it for it in _FOR_REPOSITORIES if getattr(arguments, it)] * bool(
        arguments.template or is_task
    )
    if unusable or (arguments.template and source):
        raise UsageError(
            f"--{(unusable or ['from'])[0]} does not go with a template or a task folder."
        )
    if arguments.template:
        return template.from_template(root, arguments.template)
    if source and is_task:
        return from_task(root, source, path(arguments.config), arguments.shared, arguments.no_wall)
    solution, *more = arguments.solution or [None]
    if more:
        raise UsageError(
            "There is one --solution. Put the files that may change in one folder, and name that."
        )
    wishes = Wishes(
        solution=solution,
        tests=arguments.tests,
        score=arguments.score,
        run=arguments.run,
        cases=path(arguments.cases),
        answers=arguments.answers,
        holdout=arguments.holdout,
        shared=arguments.shared,
        brief=source,
        minimise=arguments.minimise,
        no_wall=arguments.no_wall,
    )
    if not root.is_dir() or not any(root.iterdir()):
        raise UsageError(
            f"{root} is empty. Name a template with --template: {', '.join(template.names())}."
        )
    return from_repository(root, wishes)


def _problems(root: Path) -> list[str]:
    """In the user's own words or files, so the campaign is written for them to mend."""
    try:
        load_settings(root, {})
        check_paths(root, goal := load_goal(root))
    except UsageError as error:
        return [str(error)]
    return layout_problems(root, goal)
