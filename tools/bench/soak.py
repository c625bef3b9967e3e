"""The tests that `make test` runs only briefly, at their full length."""

import os
import sys

import pytest


def main():
    os.environ["SOAK"] = "1"
    sys.exit(pytest.main(["-v", "tests/loaders/test_kills_and_races.py", "-k", "killed_at_any_point"]))
