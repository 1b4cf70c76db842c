#!/bin/sh
# Prints the score line for the working solution on dev. goalrun runs grade.py in its sandboxes.
cd "$(dirname "$0")/.." && exec goalrun score "$@"
