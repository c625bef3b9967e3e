"""The errors of a load. Their three kinds tell the operator whether to fail, retry or skip the task."""

from typing import Any, ClassVar, Literal

ErrorKind = Literal["terminal", "transient", "no_input"]


class LoadError(Exception):
    """A failure whose message is meant for the user."""

    kind: ClassVar[ErrorKind]
    exit_code: ClassVar[int]


class TerminalError(LoadError):
    """A retry cannot help, for example after bad data, a wrong option or a refused password."""

    kind = "terminal"
    exit_code = 65  # EX_DATAERR


class CheckError(TerminalError):
    """The rows fail a declared data quality check."""

    def __init__(self, message: str, profile: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.profile = profile


class TransientError(LoadError):
    """A retry may help, for example when a server is down or a file is still being written."""

    kind = "transient"
    exit_code = 75  # EX_TEMPFAIL


class NoInputError(LoadError):
    """The source matched nothing."""

    kind = "no_input"
    exit_code = 66  # EX_NOINPUT


def first_of(names: list[str]) -> str:
    """Shortens a list for a message, as in `a.csv (and 2 more)`."""
    return names[0] + (f" (and {len(names) - 1} more)" if len(names) > 1 else "")
