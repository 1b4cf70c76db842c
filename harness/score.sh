#!/bin/sh
# Prints the score line for the working solution on dev. goalrun runs grade.py in its sandboxes.
cd "$(dirname "$0")/.." || exit 2
PATH="$PWD/.venv/bin:$PATH"
command -v goalrun >/dev/null || make setup >&2 || exit 5
exec goalrun score "$@"
