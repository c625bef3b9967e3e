import tracemalloc

import pytest

from podyard.hub_client.log_download import split_lines


@pytest.mark.parametrize("size", [1, 2, 3, 7, 100])
def test_lines_are_the_same_however_the_reply_is_chunked(size):
    reply = "one\u2028line\n\nthird\nunfinished".encode()
    chunks = (reply[start : start + size] for start in range(0, len(reply), size))
    assert list(split_lines(chunks)) == reply.split(b"\n")[:-1]


def test_an_unfinished_line_is_not_copied_for_each_chunk():
    chunk = b"x" * 65536
    tracemalloc.start()
    try:
        assert list(split_lines([chunk] * 100)) == []
        assert tracemalloc.get_traced_memory()[1] < 10 * len(chunk)
    finally:
        tracemalloc.stop()
