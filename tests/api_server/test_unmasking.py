"""The matching of masks to stored secrets. test_masked_values.py shows it in the API server."""

import random

import pytest

from podyard.api_server.teams.unmasking import MASK, UnmatchedMask, restore


def shown(value, is_secret=False):
    if isinstance(value, dict):
        return {key: shown(item, is_secret or key in ("password", "tokens")) for key, item in value.items()}
    if isinstance(value, list):
        return [shown(item, is_secret) for item in value]
    if isinstance(value, str):
        return MASK if is_secret else value.replace("known-secret", MASK)
    return value


def host(name, password=MASK):
    return {"host": name, "password": password}


HOSTS = [host("a", "of a"), host("b", "of b")]
URL = "db://me:known-secret@a"


@pytest.mark.parametrize(
    ("stored", "new", "expected"),
    [
        (HOSTS, [host("b"), host("a")], HOSTS[::-1]),
        (HOSTS, [host("b")], HOSTS[1:]),
        (HOSTS, [host("c", "new"), host("a"), host("b")], [host("c", "new"), *HOSTS]),
        (HOSTS, [host("a"), host("c")], [HOSTS[0], host("c", "of b")]),
        (HOSTS, [host("a", "new"), host("b")], [host("a", "new"), HOSTS[1]]),
        (HOSTS[0], host("a", "x***y"), host("a", "x***y")),
        ({"tokens": ["1", "2"]}, {"tokens": [MASK, MASK, "3"]}, {"tokens": ["1", "2", "3"]}),
        ({"url": URL, "n": 1}, {"url": "db://me:***@a", "n": True}, {"url": URL, "n": True}),
        ("plain", "*** bold ***", "*** bold ***"),
        ({"marker": MASK}, {"marker": MASK, "n": 1}, {"marker": MASK, "n": 1}),
    ],
)
def test_a_mask_gets_the_secret_that_it_hides(stored, new, expected):
    assert restore(new, stored, shown(stored), "value") == expected


@pytest.mark.parametrize(
    ("stored", "new", "place"),
    [
        (HOSTS, [host("c"), host("d")], "value[0]"),
        (HOSTS, [host("c")], "value[0]"),
        (HOSTS, [host("b"), host("c")], "value[1]"),
        (HOSTS, [host("a"), host("a"), host("b")], "value[0]"),
        (HOSTS, [host("a"), host("b"), host("c")], "value[2]"),
        ([host("a", MASK), HOSTS[1]], [host("b"), host("a")], "value[1]"),
        ({"tokens": ["1", "2"]}, {"tokens": [MASK]}, "value['tokens'][0]"),
        ({"tokens": ["1", "2"]}, {"tokens": [MASK, "3"]}, "value['tokens'][0]"),
        (HOSTS[0], {"renamed": MASK}, "value['renamed']"),
        (HOSTS[0], {"inner": host("a")}, "value['inner']['password']"),
        (HOSTS[0], '{"password": "***"', "value"),
        (URL, "db://me:***@b", "value"),
        ("db://me:masked-elsewhere@a", "db://me:***@b", "value"),
    ],
)
def test_a_mask_without_one_clear_match_is_refused(stored, new, place):
    with pytest.raises(UnmatchedMask) as refusal:
        restore(new, stored, shown(stored), "value")
    assert str(refusal.value).startswith(f"{place} has the mask")


def test_no_removal_or_reordering_gives_a_secret_to_another_item():
    chance, restored = random.Random(0), 0
    for _ in range(2000):
        stored = [host(chance.choice("abcde"), f"secret {number}") for number in range(chance.randint(1, 5))]
        kept = chance.sample(stored, chance.randint(1, len(stored)))
        try:
            result = restore(shown(kept), stored, shown(stored), "value")
        except UnmatchedMask:
            assert len({item["host"] for item in stored}) < len(stored)
        else:
            restored += 1
            assert shown(result) == shown(kept)
            assert sorted(result, key=str) == sorted(kept, key=str)
    assert restored > 1000
