"""The exactly-once rules: given the ledger, which inputs to load, which to skip, and which earlier rows give way."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from podyard.loaders.destinations.base import Destination, Snapshot
from podyard.loaders.errors import TerminalError, first_of
from podyard.loaders.identity import ReadIdentity
from podyard.loaders.inputs import Input, fetch_all, in_shard
from podyard.loaders.items import Source
from podyard.loaders.ledger import Amendments, Load, Origin, Recorded
from podyard.loaders.spec import LoadSpec

_KEEP_AS_LOADED = "reread=false to keep the rows as they were loaded"


@dataclass
class Plan:
    load: list[Input] = field(default_factory=list)
    dropped: set[Origin] = field(default_factory=set)
    """The entries that leave the record."""
    deleted: set[Origin] = field(default_factory=set)
    """Those of them whose rows go too. A merge keeps the rows of a file's earlier content."""
    amendments: Amendments = field(default_factory=dict)
    """What was learned about earlier entries, so that later runs need not find it out again."""
    grown: set[Input] = field(default_factory=set)
    """The inputs that take the place of shorter versions which other runs loaded."""
    notes: list[str] = field(default_factory=list)

    def delete(self, records: list[Recorded]) -> None:
        origins = {recorded.origin for recorded in records}
        self.dropped |= origins
        self.deleted |= origins

    def amend(self, recorded: Recorded, **fields: Any) -> None:
        place = recorded.load.id, recorded.entry
        self.amendments[place] = self.amendments.get(place, recorded.entry)._replace(**fields)


class Planner:
    def __init__(
        self, spec: LoadSpec, source: Source, inputs: list[Input], snapshot: Snapshot, destination: Destination
    ) -> None:
        self._spec = spec
        self._source = source
        self._inputs = inputs
        self._snapshot = snapshot
        self._destination = destination
        self._known = snapshot.ledger.by_key()
        self._listed = {each.key for each in inputs}
        self._identity = ReadIdentity(spec.read)
        self._by_interval = source.per_interval and spec.owner is not None
        self._plan = Plan()

    def plan(self) -> Plan:
        self._fetch([each for each in self._inputs if not self._same_content(each)])
        if self._spec.mode == "replace":
            return self._plan_replace()
        fresh, missing, reread = [], [], []
        inputs = _distinct(self._inputs)
        for each in inputs:
            same = self._same_content(each)
            holders = [recorded for recorded in same if not recorded.entry.copy_of]
            if not same:
                fresh.append(each)
            elif any(map(self._snapshot.lacks, holders)):
                missing.append(each)
            elif holders and self._spec.reread and not any(map(self._identity.matches, holders)):
                reread.append(each)
        chosen = {*self._settle_missing(missing), *self._settle_other_options(reread), *fresh}
        self._plan.load = [each for each in inputs if each in chosen]
        if self._spec.mode == "merge":
            self._plan.dropped |= {recorded.origin for each in fresh for recorded in self._versions(each)}
        else:
            self._settle_changed(fresh)
            self._settle_vanished()
            for each in self._plan.load:
                self._plan.delete([recorded for recorded in self._known[each.key] if self._is_own(recorded)])
        self._amend_the_record()
        return self._plan

    def _plan_replace(self) -> Plan:
        held = list(self._snapshot.ledger)
        if (
            len(held) == len(self._listed)
            and all(map(self._same_content, self._inputs))
            and all(self._identity.matches(recorded) and not self._snapshot.lacks(recorded) for recorded in held)
            and self._destination.has_row_count(sum(entry.rows for _, entry in held))
        ):
            return Plan()
        self._fetch(self._inputs)
        self._plan.load = _distinct(self._inputs)
        self._plan.delete(held)
        return self._plan

    def _fetch(self, inputs: list[Input]) -> None:
        fetch_all(inputs, self._source)

    def _is_own(self, recorded: Recorded) -> bool:
        """Whether all of these rows came from this run, which may therefore replace them when it is repeated."""
        owner, (load, entry) = self._spec.owner, recorded
        return owner is not None and (load.task, load.run) == (owner.task, owner.run) and not entry.grown

    def _is_gone(self, key: str) -> bool:
        return key not in self._listed and in_shard(key, self._spec.shard)

    def _records(self, each: Input) -> list[Recorded]:
        """What was recorded under this path, and under its earlier name if the file was renamed."""
        own = self._known[each.key]
        earlier_names = {entry.copy_of for _, entry in own if entry.copy_of and self._is_gone(entry.copy_of)}
        return [*(recorded for name in earlier_names for recorded in self._known[name]), *own]

    def _versions(self, each: Input) -> list[Recorded]:
        """The records that this input may take the place of. Another task may load another sheet of the same file."""
        return [recorded for recorded in self._records(each) if not self._is_another_tasks_part(recorded.load)]

    def _is_another_tasks_part(self, load: Load) -> bool:
        owner = self._spec.owner
        is_another_tasks = owner is not None and load.task not in (None, owner.task)
        return is_another_tasks and load.selection is not None and self._identity.selects_another_part(load)

    def _same_content(self, each: Input) -> list[Recorded]:
        """A run's own earlier output does not count: the run may have been cleared in order to be repeated."""
        if not self._known[each.key]:
            return []
        others = [recorded for recorded in self._records(each) if not self._is_own(recorded)]
        if self._by_interval:
            return others
        stamp = each.item.stamp
        stamped = (entry.digest for _, entry in self._known[each.key] if stamp is not None and entry.stamp == stamp)
        digest = each.digest or next(stamped, None)
        return [recorded for recorded in others if recorded.entry.digest == digest]

    def _settle_missing(self, inputs: list[Input]) -> list[Input]:
        """The inputs were loaded, and their rows have since been deleted from the destination."""
        if not inputs:
            return []
        names = first_of([each.key for each in inputs])
        if self._spec.on_missing == "fail":
            raise TerminalError(
                f"{names} was loaded before, but its rows have been deleted from the destination. Set "
                "on_missing=reload to load them again, or on_missing=skip if they were deleted on purpose."
            )
        if self._spec.on_missing == "skip":
            self._plan.notes.append(f"the rows of {names} have been deleted from the destination, and stay deleted")
            return []
        self._fetch(inputs)
        for each in inputs:
            self._plan.delete(list(filter(self._snapshot.lacks, self._same_content(each))))
        return inputs

    def _settle_other_options(self, inputs: list[Input]) -> list[Input]:
        """The inputs were loaded with other read options. Those that now give other rows are returned."""
        if not inputs:
            return []
        from podyard.loaders.comparison import compare_rows

        same = {each: self._same_content(each) for each in inputs}
        origins = {each: {recorded.origin for recorded in own} for each, own in same.items()}
        self._fetch(inputs)
        try:
            overlaps = compare_rows(origins, self._spec.read, self._snapshot, self._destination)
        except TerminalError as error:
            raise TerminalError(
                f"{error}. The file was loaded before, with other read options: set {_KEEP_AS_LOADED}."
            ) from None
        differing = []
        for each, overlap in overlaps.items():
            another_part = all(self._identity.selects_another_part(load) for load, _ in same[each])
            # A merge or a retention job may have removed every stored row, which leaves only their number to compare.
            is_equal = overlap.stored == overlap.stored_in_new and bool(overlap.stored or not another_part)
            if is_equal and overlap.new == sum(entry.rows for _, entry in same[each]):
                for recorded in same[each]:
                    self._plan.amend(recorded, equivalent_options=self._identity.options_hash)
            else:
                differing.append(each)
                is_addition = another_part and (self._spec.mode == "merge" or not overlap.new_in_stored)
                self._settle_other_rows(each, same[each], is_addition=is_addition)
        return differing

    def _settle_other_rows(self, each: Input, same: list[Recorded], *, is_addition: bool) -> None:
        spec = self._spec
        own_part = [recorded for recorded in same if not self._is_another_tasks_part(recorded.load)]
        if own_part and (spec.on_change == "replace" or not any(entry.rows for _, entry in same)):
            self._plan.delete(own_part)
        elif not (is_addition and (spec.on_change == "append" or not own_part)):
            if is_addition:
                remedy = "on_change=append to add these rows, on_change=replace to put them in place of the earlier"
            elif own_part:
                remedy = "on_change=replace to read it again in place of its earlier rows"
            else:
                remedy = "`sheet`, `members` or `records` to a part that the other task does not load"
            raise TerminalError(
                f"{each.key} was loaded before with other read options, and now gives other rows. Set {remedy}, "
                f"or {_KEEP_AS_LOADED}."
            )

    def _settle_changed(self, inputs: list[Input]) -> None:
        """The inputs have content that no other run has loaded from their paths."""
        changed = {}
        for each in inputs:
            versions = self._versions(each)
            if self._spec.on_change == "replace":
                self._plan.delete(versions)
            # Where the earlier content has no rows in the destination, both choices come to the same.
            elif filled := [
                recorded
                for recorded in versions
                if (recorded.entry.rows or recorded.entry.copy_of) and not self._snapshot.lacks(recorded)
            ]:
                others = [recorded for recorded in filled if not self._is_own(recorded)]
                is_retry = any(map(self._is_own, versions))
                if others and not (is_retry and self._spec.on_change == "fail"):
                    changed[each] = others
        if changed and self._spec.on_change == "fail":
            raise TerminalError(
                f"{first_of([each.key for each in changed])} was loaded before, with other content. Set "
                "on_change=replace if this is a correction, or on_change=append if it has new rows."
            )
        if changed:
            self._settle_appended(changed)

    def _settle_appended(self, changed: dict[Input, list[Recorded]]) -> None:
        """A file that has grown by whole lines takes the place of its shorter versions, so no row is doubled."""
        from podyard.loaders.comparison import leading_versions, repeats_loaded_rows

        spec, unclear = self._spec, []
        for each, versions in changed.items():
            leading = leading_versions(each, [entry for _, entry in versions])
            shorter = [recorded for recorded in versions if recorded.entry.digest in leading]
            if all(leading.values()) and any(entry.rows for _, entry in shorter):
                self._plan.delete(shorter)
                self._plan.grown.add(each)
                self._plan.notes.append(f"{each.key} has grown, so it was read whole in place of its earlier rows")
            elif spec.on_duplicate != "load" and (
                shorter or repeats_loaded_rows(each, versions, spec, self._snapshot, self._destination)
            ):
                unclear.append(each)
        if unclear:
            raise TerminalError(
                f"{first_of([each.key for each in unclear])} repeats rows that were loaded from it before, so "
                "on_change=append would double them. Set on_change=replace if the file holds all of its rows, or "
                "on_duplicate=load if they are new rows that happen to be equal."
            )

    def _settle_vanished(self) -> None:
        """What this run loaded earlier but the source no longer has. Its rows could not be loaded again."""
        vanished = [
            recorded
            for recorded in self._snapshot.ledger
            if self._is_own(recorded) and self._is_gone(recorded.entry.key)
        ]
        if not vanished or self._source.consumes:
            return
        names = first_of(sorted(entry.key for _, entry in vanished))
        successors = [each.key for each in self._plan.load if not self._known[each.key]]
        if successors and self._spec.on_change == "fail":
            raise TerminalError(
                f"This run earlier loaded {names}, which is gone, and now finds {first_of(successors)}. Set "
                "on_change=replace if that takes its place, or on_change=append to keep both."
            )
        if successors and self._spec.on_change == "replace":
            self._plan.delete(vanished)
        else:
            self._plan.notes.append(
                f"kept the rows of {names}, which this run loaded earlier and the source no longer has"
            )

    def _amend_the_record(self) -> None:
        for each in self._inputs:
            for recorded in self._known[each.key] if each.is_fetched else ():
                if recorded.entry.digest == each.digest:
                    self._plan.amend(recorded, stamp=each.item.stamp, size=each.size)
        # Once this load has added rows, an emptied table can no longer be recognized by being empty.
        for recorded in self._snapshot.ledger if self._snapshot.missing else ():
            if recorded.origin in self._snapshot.missing:
                self._plan.amend(recorded, missing=True)


def _distinct(inputs: list[Input]) -> list[Input]:
    """The same mail may lie in a folder twice."""
    keys = Counter(each.key for each in inputs)
    return list({(each.key, keys[each.key] > 1 and each.digest): each for each in inputs}.values())
