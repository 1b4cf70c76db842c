"""Fuzz tests are quick and seeded. FUZZ_SCALE=N tries N times as many inputs, and new ones."""

import os

import pytest
from hypothesis import given, settings

SCALE = int(os.environ.get("FUZZ_SCALE", "1"))


def fuzz(examples, *strategies):
    chosen = settings(max_examples=examples * SCALE, derandomize=SCALE == 1, print_blob=True)
    return lambda test: pytest.mark.fuzz(chosen(given(*strategies)(test)))
