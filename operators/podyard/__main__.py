"""Runs the `podyard` command as `python -m podyard`."""

from podyard.cli import main

main()
