"""The concept library: a Markdown list that the reflector adds to and a person may edit."""

import re
from pathlib import Path
from random import Random

from goalrun.text import clip, inert, read_document

MAX_SHOWN = 4000
_MAX_FILE, _MAX_CONCEPT = 4 * 2**20, 600
_OPENING = "# Concepts\n\nThe reflector only adds to this list. Edit or delete anything in it.\n\n"


def concepts_in(path: Path) -> list[str]:
    """Each list item or paragraph is one."""
    text = read_document(path, _MAX_FILE) if path.is_file() else ""
    entries = re.split(r"\n\s*\n|\n(?=[-*+] |\d+[.)] |#)", text)
    tidy = (" ".join(re.sub(r"^(?:[-*+]|\d+[.)]) ", "", it.strip()).split()) for it in entries)
    return [clip(it, _MAX_CONCEPT) for it in tidy if it and it not in _OPENING]


def some_concepts(path: Path, random: Random) -> str:
    """All of them if they fit, or else a different sample in each cycle."""
    concepts, chosen, room = concepts_in(path), set(), MAX_SHOWN
    for concept in random.sample(concepts, len(concepts)):
        if (room := room - len(concept) - 3) < 0:
            break
        chosen.add(concept)
    return "\n".join(f"- {it}" for it in dict.fromkeys(concepts) if it in chosen)


def add_concept(path: Path, concept: str) -> None:
    concept = inert(concept)
    name = concept.partition(":")[0].casefold()
    if all(it.partition(":")[0].casefold() != name for it in concepts_in(path)):
        before = path.read_bytes() if path.exists() else b""
        lead = _OPENING if not before else "" if before.endswith(b"\n") else "\n"
        with path.open("a", encoding="utf-8") as file:
            file.write(f"{lead}- {concept}\n")
