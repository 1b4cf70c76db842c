"""Agents that goalrun knows how to install and start."""

from dataclasses import dataclass

from goalrun.settings import Settings


@dataclass(frozen=True)
class Recipe:
    name: str
    command: str
    packages: tuple[str, ...] = ()
    needs_model: bool = False


_MINI_SWE_AGENT = Recipe(
    "mini-swe-agent",
    # The relay counts the cost, and litellm's table of prices is on the network.
    "MSWEA_CONFIGURED=true MSWEA_SILENT_STARTUP=1 MSWEA_COST_TRACKING=ignore_errors "
    "LITELLM_LOCAL_MODEL_COST_MAP=True "
    'mini --agent-class default --cost-limit 0 --model "openai/$GOALRUN_MODEL" '
    '-c mini.yaml -c "environment.timeout=$GOALRUN_SECONDS" '
    '--task "Read BRIEF.md with cat, and do what it says."',
    ("mini-swe-agent==2.4.6",),
    needs_model=True,
)


def recipe_for(settings: Settings) -> Recipe:
    command = str(settings.agent).strip()
    if command == _MINI_SWE_AGENT.name:
        return _MINI_SWE_AGENT
    # A command may hold a secret, and the name goes into LOG.md.
    return Recipe(
        next((it for it in command.split() if "=" not in it), "").rpartition("/")[2], command
    )
