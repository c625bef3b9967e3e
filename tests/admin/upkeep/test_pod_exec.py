"""The framing of a command's output. A local shell stands in for kubectl; tests/cluster has the real one."""

import io
import os

import pytest

from podyard.admin.upkeep import UpkeepError, pod_exec

# Each drops the `--stdin --` that kubectl would take.
WHOLE = ["sh", "-c", 'shift 2; exec "$@"', "kubectl"]
ONE_BYTE_AT_A_TIME = ["sh", "-c", 'shift 2; "$@" | dd bs=1 2>/dev/null', "kubectl"]


def losing_all_after(size):
    return ["sh", "-c", f'shift 2; "$@" </dev/null | head -c {size}', "kubectl"]


def output_of(kubectl, *command, **options):
    output = io.BytesIO()
    pod_exec.execute(kubectl, command, output, **options)
    return output.getvalue()


@pytest.mark.parametrize("kubectl", [WHOLE, ONE_BYTE_AT_A_TIME])
@pytest.mark.parametrize("content", [b"", b"text\n", bytes(100), b"\0" + b"a" * 35, os.urandom(70_000)], ids=len)
def test_any_bytes_arrive_unchanged(tmp_path, kubectl, content):
    (tmp_path / "file").write_bytes(content)
    assert output_of(kubectl, "cat", str(tmp_path / "file")) == content


@pytest.mark.parametrize("size", [0, 3, 20])
def test_lost_output_is_an_error_although_kubectl_exits_with_0(size):
    with pytest.raises(UpkeepError, match="connection to the pod ended"):
        output_of(losing_all_after(size), "echo", "hello")


def test_a_failure_gives_what_the_command_said_or_else_its_status():
    with pytest.raises(UpkeepError, match=r"^No such backup\.$"):
        output_of(WHOLE, "sh", "-c", "echo Error: No such backup. >&2; exit 2")
    with pytest.raises(UpkeepError, match="ended with 7"):
        output_of(WHOLE, "sh", "-c", "exit 7")


def test_a_command_reads_its_source_or_else_an_empty_input():
    source = io.BytesIO(bytes(1_000_000))
    assert output_of(WHOLE, "sh", "-c", "head -c 1000000 | wc -c", source=source).split() == [b"1000000"]
    assert output_of(WHOLE, "cat") == b""
