"""Runs a command in a pod through `kubectl exec`, and fails if its output is cut short.

The container runtime closes the connection as soon as the command ends. A frame that the client sends after that, such
as the end of its input or a ping, resets the connection, and the proxies on the way drop the output that they have not
yet forwarded. `kubectl exec` can then exit with 0. So a shell in the pod appends the command's exit status to the
output, and stays until the client has read that and closed its input.
"""

import re
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from subprocess import PIPE
from typing import IO, cast

from podyard.admin.upkeep import UpkeepError

_CHUNK_BYTES = 1 << 16


def execute(
    kubectl_exec: Sequence[str],
    command: Sequence[str],
    output: IO[bytes],
    *,
    source: IO[bytes] | None = None,
    environment: Mapping[str, str] | None = None,
) -> None:
    """`kubectl_exec` is the command line up to the pod's name and container.

    A command with a `source` must stop reading by itself and print little until then, since its input stays open.
    """
    marker = secrets.token_hex(16)
    script = f'"$@" {"" if source else "</dev/null"}; printf "\\\\000{marker}%03d" $?; cat >/dev/null'
    arguments = [*kubectl_exec, "--stdin", "--", "sh", "-c", script, "sh", *command]
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(arguments, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=errors, env=environment) as kubectl:
            try:
                if source:
                    with suppress(BrokenPipeError):
                        shutil.copyfileobj(source, cast(IO[bytes], kubectl.stdin))
                status = _copy_output(cast(IO[bytes], kubectl.stdout), output, marker)
            except BaseException:
                kubectl.kill()
                raise
        errors.seek(0)
        error_text = errors.read().decode(errors="replace").strip().removeprefix("Error: ")
    if status is None:
        raise UpkeepError(
            f"The connection to the pod ended before `{command[0]}` had reported its end. {error_text}".strip()
        )
    if status:
        raise UpkeepError(error_text or f"`{command[0]}` ended with {status} in the pod.")


def _copy_output(stream: IO[bytes], output: IO[bytes], marker: str) -> int | None:
    """Returns the exit status that follows the marker, or None if the stream ends without it."""
    trailer, size = re.compile(rb"\x00" + marker.encode() + rb"(\d{3})"), len(marker) + 4
    held = b""
    while chunk := stream.read(_CHUNK_BYTES):
        data = held + chunk
        # Only what may be the start of the trailer is held back, so a line of text is shown at once.
        start = data.rfind(b"\0", -size)
        data, held = (data, b"") if start < 0 else (data[:start], data[start:])
        output.write(data)
        output.flush()
        if ended := trailer.fullmatch(held):
            return int(ended[1])
    return None
