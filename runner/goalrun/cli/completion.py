"""`goalrun completion`."""

from argparse import Namespace

import shtab

from goalrun.cli.arguments import parser
from goalrun.cli.output import Result


def completion(arguments: Namespace) -> Result:
    script = shtab.complete(parser(), arguments.shell)
    return Result({"script": script}, script)
