"""Puts stored secrets back where an edited value still has the masks that the API showed in their place."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

MASK = "***"


class UnmatchedMask(ValueError):
    """The message names the place in the value, and never a secret."""


def parse(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _strings(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _strings(item, f"{path}[{key!r}]")


def has_mask(value: Any) -> bool:
    return any(MASK in text for _, text in _strings(value))


def _canonical(value: Any) -> str:
    """Tells `1`, `1.0` and `true` apart, which Python's `==` does not."""
    return json.dumps(value, sort_keys=True)


def _unmatched(path: str) -> UnmatchedMask:
    return UnmatchedMask(f"{path} has the mask {MASK}, but no stored value matches it. Enter the real value.")


def refuse_masked_secrets(new: Any, show: Callable[[str], Any], path: str) -> None:
    """Refuses a mask in a secret's place of a value that is new. `show` masks a JSON text as the API would."""
    probe = dict(_strings(show(json.dumps(new).replace(MASK, "x")), path))
    for place, text in _strings(new, path):
        if text == MASK == probe.get(place):
            raise _unmatched(place)


def restore(new: Any, stored: Any, shown: Any, path: str) -> Any:
    """Returns `new` with each mask replaced by what it hides. `shown` is `stored` as the API shows it."""
    if not has_mask(new):
        return new
    if _canonical(new) == _canonical(shown) and not isinstance(new, dict):
        return stored
    if isinstance(new, dict) and isinstance(shown, dict):
        return {key: restore(item, stored.get(key), shown.get(key), f"{path}[{key!r}]") for key, item in new.items()}
    if isinstance(new, list) and isinstance(shown, list):
        return _restore_list(new, stored, shown, path)
    if isinstance(new, str) and isinstance(shown, str) and _is_literal(new, stored, shown):
        return new
    raise _unmatched(next(place for place, text in _strings(new, path) if MASK in text))


def _is_literal(new: str, stored: Any, shown: str) -> bool:
    """Returns whether the asterisks in an edited text are the text's own."""
    if new == MASK:
        return False
    if shown == MASK:
        return True
    if shown != stored:
        return False
    # Airflow also masks parts of a text, but only secrets that its process has seen. Another replica may have done so.
    before, after = new.partition(MASK)[0], new.rpartition(MASK)[2]
    return MASK in stored or not ((before and stored.startswith(before)) or (after and stored.endswith(after)))


def _restore_list(new: list[Any], stored: list[Any], shown: list[Any], path: str) -> list[Any]:
    """Matches items by their visible content, so that a secret stays with its item when others move or are removed."""
    new_forms, shown_forms = [_canonical(item) for item in new], [_canonical(item) for item in shown]
    new_counts, shown_counts = Counter(new_forms), Counter(shown_forms)
    unused: dict[str, list[int]] = {}
    for index, form in enumerate(shown_forms):
        unused.setdefault(form, []).append(index)
    added = [index for index, form in enumerate(new_forms) if form not in shown_counts]
    removed = [index for index, form in enumerate(shown_forms) if form not in new_counts]

    def source_of(index: int) -> int | None:
        form = new_forms[index]
        # Items that look the same keep their order, but only if none of them was added or removed.
        if new_counts[form] == shown_counts[form]:
            source = unused[form].pop(0)
            # Airflow would fill a stored, literal mask with the secret of the item that had this position.
            return source if source == index or not has_mask(stored[source]) else None
        is_only_edit = (
            added == removed == [index]
            and (new_counts - shown_counts).total() == 1 == (shown_counts - new_counts).total()
        )
        return index if is_only_edit else None

    restored = list(new)
    for index, item in enumerate(new):
        if has_mask(item):
            if (source := source_of(index)) is None:
                raise UnmatchedMask(
                    f"{path}[{index}] has the mask {MASK}, and it is not clear which stored item it stands for. "
                    "Enter the real value, or edit only one item of the list at a time."
                )
            restored[index] = restore(item, stored[source], shown[source], f"{path}[{index}]")
    return restored
