import pytest

from podyard.loaders.engine import load_from
from podyard.loaders.errors import NoInputError, TerminalError, TransientError
from tests.loaders.targets import FakeSource


def test_a_new_run_skips_what_is_loaded_and_says_so(any_target):
    any_target.put(a="n\n1\n2\n")
    first = any_target.load()
    assert (first.status, first.rows, first.files, first.bytes, first.schema) == ("loaded", 2, 1, 6, {"n": "integer"})
    stored = any_target.contents()

    again = any_target.load()
    assert (again.status, again.rows, again.skipped_files) == ("already_loaded", 0, 1)
    assert any_target.contents() == stored

    any_target.put(b="n\n3\n")
    more = any_target.load()
    assert (more.rows, more.files, more.skipped_files) == (1, 1, 1)
    assert any_target.column("n") == [1, 2, 3]


def test_each_row_names_its_file_and_its_load(target):
    target.put(a="n\n1\n", b="n\n2\n")
    result = target.load()
    assert target.records() == [
        {"n": n, "_source": str(target.inbox / name), "_load_id": result.load_id}
        for n, name in ((1, "a.csv"), (2, "b.csv"))
    ]


@pytest.mark.parametrize(("choice", "expected"), [("append", [1, 2, 3]), ("replace", [2, 3])])
def test_a_known_path_with_new_content_stops_an_append_until_told(any_target, choice, expected):
    any_target.put(a="n\n1\n", b="n\n2\n")
    any_target.load()
    any_target.put(a="n\n3\n")
    with pytest.raises(TerminalError, match=r"a\.csv.*on_change=replace.*on_change=append"):
        any_target.load()
    assert any_target.column("n") == [1, 2]

    any_target.load(on_change=choice)
    assert any_target.column("n") == expected
    assert any_target.load().status == "already_loaded"


def test_a_cleared_run_replaces_its_own_output_and_no_other(target):
    target.put(a="n\n1\n")
    target.load(run="monday")
    target.put(b="n\n2\n")
    target.load(run="tuesday")
    target.put(a="n\n10\n11\n")
    result = target.load(run="monday")
    assert (result.rows, result.replaced_files, result.skipped_files) == (2, 1, 1)
    assert target.column("n") == [2, 10, 11]


def test_a_cleared_run_reads_an_unchanged_file_with_its_mended_options(target):
    target.put(a="day\n01/02/2024\n")
    target.load(run="monday", date_format="%m/%d/%Y")
    target.load(run="monday", date_format="%d/%m/%Y")
    assert [str(day) for day in target.column("day")] == ["2024-02-01"]


def test_clearing_an_old_run_does_not_swap_its_rows_for_a_later_days_export(target):
    for day in (1, 2):
        target.put(export=f"n\n{day}\n")
        target.load(run=f"day {day}", on_change="append")
    assert target.load(run="day 1", on_change="append").status == "already_loaded"
    assert target.column("n") == [1, 2]


@pytest.mark.parametrize(("choice", "expected"), [("append", [1, 2]), ("replace", [2])])
def test_a_cleared_run_whose_file_gave_way_to_another_stops_until_told(target, choice, expected):
    target.put(a="n\n1\n")
    target.load(run="monday")
    (target.inbox / "a.csv").unlink()
    target.put(b="n\n2\n")
    with pytest.raises(TerminalError, match=r"a\.csv.*gone.*b\.csv.*on_change"):
        target.load(run="monday")
    target.load(run="monday", on_change=choice)
    assert target.column("n") == expected


def test_a_retry_keeps_the_rows_of_mail_that_its_first_try_moved_away(target):
    spec = target.spec(run="monday", on_change="replace")
    load_from(FakeSource({"first": "n\n1\n"}, consumes=True), spec)
    load_from(FakeSource({"second": "n\n2\n"}, consumes=True), spec)
    assert target.column("n") == [1, 2]


def test_a_source_hears_of_its_items_only_after_the_commit(target):
    failing = FakeSource({"good": "n\n1\n", "bad": "n,m\n1,2\n1,2,3\n"})
    with pytest.raises(TerminalError):
        load_from(failing, target.spec())
    assert failing.acknowledged == []

    load_from(FakeSource({"good": "n\n1\n"}), target.spec())
    load_from(skipped := FakeSource({"good": "n\n1\n"}), target.spec())
    assert skipped.acknowledged == ["good"]


def test_a_known_stamp_saves_the_download(target):
    def fetched(texts, stamp):
        load_from(source := FakeSource(texts, stamp), target.spec())
        return source.fetched

    assert fetched({"a": "n\n1\n"}, "first") == ["a"]
    assert fetched({"a": "n\n1\n"}, "first") == []
    assert fetched({"a": "n\n1\n", "b": "n\n2\n"}, "touched") == ["a", "b"]
    assert fetched({"a": "n\n1\n", "b": "n\n2\n"}, "touched") == []
    assert target.column("n") == [1, 2]


def test_a_rest_load_is_known_by_its_task_and_interval(target):
    def load(text, run, interval):
        spec = target.spec(run=run, **{"owner.interval": interval})
        return load_from(FakeSource({"https://api.test/rates": text}, per_interval=True), spec).status

    assert load("n\n1\n", "first", "monday") == "loaded"
    assert load("n\n1\n", "second", "tuesday") == "loaded"
    assert load("n\n9\n", "by hand", "monday") == "already_loaded"
    assert load("n\n2\n", "first", "monday") == "loaded"
    assert target.column("n") == [1, 2]


def test_replace_leaves_exactly_the_input(any_target):
    any_target.put(a="n\n1\n", b="n\n2\n")
    any_target.load()
    (any_target.inbox / "a.csv").unlink()
    assert any_target.load(mode="replace").rows == 1
    assert any_target.column("n") == [2]
    assert any_target.load(mode="replace").status == "already_loaded"

    any_target.put(a="n\n1\n")
    assert any_target.load().rows == 1


def test_replace_reads_the_same_file_again_under_other_options(target):
    target.put(a="n\n1\n")
    target.load(mode="replace")
    target.load(mode="replace", columns={"n": "text"})
    assert target.rows() == [("1",)]


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_a_load_that_fails_late_in_its_input_leaves_the_destination_as_it_was(any_target, mode, monkeypatch):
    monkeypatch.setattr("podyard.loaders.batching.TABLE_BATCHES", 1)
    any_target.put(a="n\n1\n")
    any_target.load()
    stored = any_target.contents()
    any_target.put(b="n,extra\n2,x\n", c="n,extra\n3,y\nthree,z\n")
    with pytest.raises(TerminalError, match=r"c\.csv"):
        any_target.load(mode=mode, columns={"extra": "text"})
    assert any_target.contents() == stored


def test_a_file_that_changes_while_it_is_read_is_not_committed(target, monkeypatch):
    from podyard.loaders import attempt

    def read_after_a_change(*arguments, read=attempt.read):
        target.put(a="n\n1\n2\n")
        return read(*arguments)

    target.put(a="n\n1\n")
    monkeypatch.setattr(attempt, "read", read_after_a_change)
    with pytest.raises(TransientError, match="changed"):
        target.load()
    assert target.contents() == {}


def test_no_matching_input_is_never_a_success(target):
    with pytest.raises(NoInputError, match=r"inbox/\*"):
        target.load(mode="replace")


def test_a_data_set_inside_the_source_folder_is_not_loaded_into_itself(on_disk):
    on_disk.url = str(on_disk.inbox / "out")
    on_disk.put(a="n\n1\n")
    assert [on_disk.load("").status for _ in range(2)] == ["loaded", "already_loaded"]


def test_an_empty_list_replaces_nothing_and_may_be_filled_later(target):
    (file := target.inbox / "a.json").write_text("[]")
    assert target.load().rows == 0
    file.write_text('[{"n": 1}]')
    target.load()
    file.write_text("[]")
    with pytest.raises(NoInputError):
        target.load(mode="replace")
    assert target.rows() == [(1,)]


def test_shards_share_out_the_files_and_each_retries_alone(target):
    target.put(**{f"f{n}": f"n\n{n}\n" for n in range(12)})
    shards = [{"index": index, "count": 3} for index in range(3)]
    assert sum(target.load(run="monday", shard=shard).files for shard in shards) == 12
    target.load(run="monday", shard=shards[1])
    target.load(run="monday", shard={"index": 0, "count": 2})
    assert target.column("n") == list(range(12))
