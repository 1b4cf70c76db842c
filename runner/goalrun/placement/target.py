"""What `--on` names."""

import re
from typing import Literal, NamedTuple

from goalrun.errors import UsageError

_SSH = r"ssh(?:://|:)((?:\w[\w.@+-]*@)?(?:\w[\w.-]*|\[[0-9a-f:]+\])(?::\d{1,5})?)/?"
_RAY = r"ray(?::(\w[\w.-]*:\d{1,5}))?"
_SLURM = r"slurm(?::(\w[\w.,-]*))?"


class Target(NamedTuple):
    kind: Literal["here", "ssh", "slurm", "ray"]
    address: str = ""  # a host, a partition, or Ray's head

    def __str__(self) -> str:
        return (
            f"{self.kind}{'://' if self.kind == 'ssh' else ':' * bool(self.address)}{self.address}"
        )


def target_of(text: str) -> Target:
    def named(pattern: str) -> str | None:
        match = re.fullmatch(pattern, text.strip(), re.IGNORECASE)
        return match and (match[1] or "")

    if named("here()") is not None:
        return Target("here")
    if (host := named(_SSH)) is not None:
        return Target("ssh", host)
    if (partition := named(_SLURM)) is not None:
        return Target("slurm", partition)
    if (head := named(_RAY)) is not None:
        return Target("ray", head)
    hint = " Ray Client is not supported: run goalrun on a node." * text.startswith("ray://")
    raise UsageError(
        f"`on` is {text!r}. Use here, ssh://[USER@]HOST[:PORT], slurm[:PARTITION] or "
        f"ray[:HEAD:PORT].{hint}"
    )
