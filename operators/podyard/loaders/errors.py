"""Why a load stopped, in the three kinds that a scheduler treats differently."""

from typing import Any, ClassVar, Literal

ErrorKind = Literal["terminal", "transient", "no_input"]


class LoadError(Exception):
    """A failure whose message is meant for the user."""

    kind: ClassVar[ErrorKind]
    exit_code: ClassVar[int]


class TerminalError(LoadError):
    """Trying again cannot help: bad data, a wrong option or a refused password."""

    kind = "terminal"
    exit_code = 65  # EX_DATAERR


class CheckError(TerminalError):
    """The rows break a declared check."""

    def __init__(self, message: str, profile: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.profile = profile


class TransientError(LoadError):
    """Trying again may help: a server is down, or a file is still being written."""

    kind = "transient"
    exit_code = 75  # EX_TEMPFAIL


class NoInputError(LoadError):
    """The source matched nothing."""

    kind = "no_input"
    exit_code = 66  # EX_NOINPUT


def first_of(names: list[str]) -> str:
    """For a message: the first name, and how many follow it."""
    return names[0] + (f" (and {len(names) - 1} more)" if len(names) > 1 else "")
