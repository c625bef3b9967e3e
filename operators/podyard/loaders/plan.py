"""The exactly-once rules: given the ledger, which inputs to load, which to skip, and which earlier rows give way."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field

from podyard.loaders.errors import TerminalError
from podyard.loaders.inputs import Input, fetch_all, in_shard
from podyard.loaders.items import Source
from podyard.loaders.ledger import Entry, Ledger, Load, Origin, Stamps
from podyard.loaders.spec import LoadSpec


@dataclass
class Plan:
    load: list[Input] = field(default_factory=list)
    dropped: set[Origin] = field(default_factory=set)
    stamps: Stamps = field(default_factory=dict)
    """Of what was fetched only to find it unchanged, so that later runs need not fetch it."""
    notes: list[str] = field(default_factory=list)


def options_hash(spec: LoadSpec) -> str:
    return hashlib.sha256(spec.read.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:16]


class Planner:
    def __init__(self, spec: LoadSpec, source: Source, inputs: list[Input], ledger: Ledger) -> None:
        self._spec = spec
        self._source = source
        self._inputs = inputs
        self._ledger = ledger
        self._known = ledger.by_key()
        self._by_interval = source.per_interval and spec.owner is not None

    def plan(self, *, has_rows: bool) -> Plan:
        self._fetch([each for each in self._inputs if not self._loaded_by_another(each)])
        fresh = [each for each in self._inputs if not self._loaded_by_another(each)]
        if self._spec.mode == "replace":
            if not fresh and has_rows and self._holds_only_the_inputs():
                return Plan()
            self._fetch(self._inputs)
            return Plan(_distinct(self._inputs), self._ledger.origins())
        plan = Plan(_distinct(fresh))
        seen_again = [each for each in self._inputs if each.is_fetched and self._known[each.key]]
        plan.stamps = {(each.key, each.digest): each.item.stamp for each in seen_again}
        if self._spec.mode == "merge":
            plan.dropped = self._ledger.origins({each.key for each in fresh})
        else:
            self._settle_changed(plan)
            self._settle_vanished(plan)
        return plan

    def _fetch(self, inputs: list[Input]) -> None:
        fetch_all(inputs, self._source)

    def _is_own(self, load: Load) -> bool:
        owner = self._spec.owner
        return owner is not None and (load.task, load.run) == (owner.task, owner.run)

    def _loaded_by_another(self, each: Input) -> bool:
        """A run's own earlier output does not count: it may have been cleared to be read with other options."""
        return any(self._matches(each, entry) and not self._is_own(load) for load, entry in self._known[each.key])

    def _matches(self, each: Input, entry: Entry) -> bool:
        if self._by_interval:
            return True
        if each.digest:
            return each.digest == entry.digest
        return each.item.stamp is not None and each.item.stamp == entry.stamp

    def _holds_only_the_inputs(self) -> bool:
        keys, options = {each.key for each in self._inputs}, options_hash(self._spec)
        held = list(self._ledger)
        return len(held) == len(keys) and all(load.options == options for load, _ in held)

    def _settle_changed(self, plan: Plan) -> None:
        changed = []
        for each in plan.load:
            earlier = [load for load, _ in self._known[each.key]]
            own = [load for load in earlier if self._is_own(load)]
            plan.dropped |= {(load.id, each.key) for load in (earlier if self._spec.on_change == "replace" else own)}
            # Where the earlier content had no rows, both choices come to the same.
            if not own and any(entry.rows for _, entry in self._known[each.key]):
                changed.append(each.key)
        if changed and self._spec.on_change == "fail":
            raise TerminalError(
                f"{_some(changed)} was loaded before, with other content. Set on_change=replace if this is a "
                "correction, or on_change=append if these are new rows."
            )

    def _settle_vanished(self, plan: Plan) -> None:
        """What this run loaded earlier but the source no longer has. Its rows could not be loaded again."""
        listed = {each.key for each in self._inputs}
        vanished = {
            (load.id, entry.key)
            for load, entry in self._ledger
            if self._is_own(load) and entry.key not in listed and in_shard(entry.key, self._spec.shard)
        }
        if not vanished or self._source.consumes:
            return
        names = _some(sorted(key for _, key in vanished))
        successors = [each.key for each in plan.load if not self._known[each.key]]
        if successors and self._spec.on_change == "fail":
            raise TerminalError(
                f"This run earlier loaded {names}, which is gone, and now finds {_some(successors)}. Set "
                "on_change=replace if that takes its place, or on_change=append to keep both."
            )
        if successors and self._spec.on_change == "replace":
            plan.dropped |= vanished
        else:
            plan.notes.append(f"kept the rows of {names}, which this run loaded earlier and the source no longer has")


def _distinct(inputs: list[Input]) -> list[Input]:
    """The same mail may lie in a folder twice."""
    keys = Counter(each.key for each in inputs)
    return list({(each.key, keys[each.key] > 1 and each.digest): each for each in inputs}.values())


def _some(keys: list[str]) -> str:
    return keys[0] + (f" (and {len(keys) - 1} more)" if len(keys) > 1 else "")
