"""Checks the relations between DAGs: duplicate ids, references, grants to other teams, and cycles."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from podyard.compat.default_pools import default_pool_of
from podyard.devtools.check.facts import AssetUse, CheckFinding, DagFacts
from podyard.projects.grants import Grant
from podyard.settings import Settings

Node = tuple[str, str]
"""A DAG id with a task id, or with `_START` or `_END`, which are not valid task ids."""
_START, _END = "<start>", "<end>"
_MAX_CYCLES = 20


@dataclass(frozen=True)
class Link:
    """A dependency between two DAGs, in which `after` waits for `before`."""

    label: str
    before: Node
    after: Node
    file: str
    line: int
    same_run: bool = True


def findings(dags: list[DagFacts], settings: Settings, *, teams_are_known: bool) -> Iterator[CheckFinding]:
    first: dict[str, DagFacts] = {}
    for dag in dags:
        if (other := first.setdefault(dag.dag_id, dag)) is not dag:
            message = f"the DAG id {dag.dag_id} is also used at {other.file}:{other.line}"
            hint = ": give each make_pipeline() its own name=" if other.file == dag.file else ""
            yield CheckFinding(dag.file, dag.line, "duplicate-id", message + hint)
        if teams_are_known:
            yield from _unknown_teams_and_pools(dag, settings)
    found = _links(dags)
    yield from (each for each in found if isinstance(each, CheckFinding))
    yield from _cycles(dags, [each for each in found if isinstance(each, Link)])


def _unknown_teams_and_pools(dag: DagFacts, settings: Settings) -> Iterator[CheckFinding]:
    teams = [team.name for team in settings.teams]
    for name in {name for grant in Grant for name in grant.teams(dag.tags)}.difference(teams):
        yield CheckFinding(dag.file, dag.line, "unknown-team", f"no team is called {name!r}{_suggestion(name, teams)}")
    for pool in dag.pools.keys() - {"default_pool", default_pool_of(dag.team), *settings.team(dag.team).pools}:
        message = f"the values give {dag.team} no pool {pool!r}, and a task waits for its pool for ever"
        yield CheckFinding(dag.file, dag.pools[pool], "unknown-pool", message, "warning")


def _suggestion(name: str, known: list[str]) -> str:
    close = get_close_matches(name, known, 1)
    return f": did you mean {close[0]!r}?" if close else ""


def _links(dags: list[DagFacts]) -> list[Link | CheckFinding]:
    by_id = {dag.dag_id: dag for dag in dags}
    producers = defaultdict(list)
    for dag in dags:
        for asset in dag.produces:
            for key in {asset.name, asset.uri}:
                producers[key].append((dag, asset))
    return [each for dag in dags for each in (*_references(dag, by_id), *_assets(dag, producers))]


def _references(dag: DagFacts, by_id: dict[str, DagFacts]) -> Iterator[Link | CheckFinding]:
    for reference in dag.references:
        place, task = (dag.file, reference.line), (dag.dag_id, reference.task_id)
        if (used := by_id.get(reference.dag_id)) is None:
            siblings = [name for name in by_id if name[:3] == reference.dag_id[:3]][:100]
            message = f"there is no DAG {reference.dag_id!r}{_suggestion(reference.dag_id, siblings)}"
            yield CheckFinding(*place, "missing-reference", message)
            continue
        grant = Grant.TRIGGER if reference.kind == "trigger" else Grant.WATCH
        if used.team != dag.team and dag.team not in grant.teams(used.tags):
            message = (
                f"{used.dag_id} belongs to {used.team}, and allows no {reference.kind} of {dag.team}: in {used.file}, "
                f'add {grant.replace("-", "_")}=["{dag.team}"], or to a plain DAG the tag {grant.tag(dag.team)}'
            )
            yield CheckFinding(*place, "undeclared-cross-team", message)
        if reference.kind == "trigger":
            yield Link("triggers", task, (used.dag_id, _START), *place)
            continue
        for target in reference.targets or [_END]:
            if target != _END and target not in used.downstream and target not in used.groups:
                message = f"{used.dag_id} has no task {target!r}{_suggestion(target, [*used.downstream, *used.groups])}"
                yield CheckFinding(*place, "missing-reference", message)
            for awaited in used.groups.get(target, [target]):
                yield Link("is awaited by", (used.dag_id, awaited), task, *place, reference.same_run)


def _assets(
    dag: DagFacts, producers: dict[str | None, list[tuple[DagFacts, AssetUse]]]
) -> Iterator[Link | CheckFinding]:
    for asset in dag.started_by:
        name, place = asset.name or asset.uri, (dag.file, dag.line)
        # An Asset is identified by its name and its URI together. A reference to an asset has only one of them.
        sources = [each for each in producers[name] if not (asset.name and asset.uri) or each[1].uri == asset.uri]
        if not sources:
            yield CheckFinding(*place, "missing-reference", f"no task produces the asset {name!r}", "warning")
        for producer, outlet in sources:
            yield Link(f"asset {name}", (producer.dag_id, outlet.task_id), (dag.dag_id, _START), *place)
            if producer.team != dag.team and producer.team not in (asset.teams or ()):
                message = (
                    f"the asset {name!r} comes from {producer.team}, so it would start nothing: add "
                    f'assets_from=["{producer.team}"], or in a plain DAG give the Asset those producer_teams'
                )
                yield CheckFinding(*place, "undeclared-cross-team", message)
            if producer.team != dag.team and outlet.teams is not None and dag.team not in outlet.teams:
                message = f"{producer.file} leaves {dag.team} out of the consumer_teams of the asset {name!r}"
                yield CheckFinding(*place, "undeclared-cross-team", message)


def _cycles(dags: list[DagFacts], links: list[Link]) -> Iterator[CheckFinding]:
    """Finds cycles among tasks and not among DAGs, because triggering a DAG and then waiting for it is no cycle."""
    needs: dict[Node, set[Node]] = defaultdict(set)
    for dag in dags:
        for task, followers in dag.downstream.items():
            needs[dag.dag_id, task].add((dag.dag_id, _START))
            for follower in (*followers, _END):
                needs[dag.dag_id, follower].add((dag.dag_id, task))
    by_edge = {(link.before, link.after): link for link in links if link.same_run}
    for before, after in by_edge:
        needs[after].add(before)
    for _ in range(_MAX_CYCLES):
        try:
            TopologicalSorter(needs).prepare()
            return
        except CycleError as error:
            cycle = [by_edge[edge] for edge in pairwise(error.args[1]) if edge in by_edge]
            reported = min(cycle, key=lambda link: (link.file, link.line))
            cycle = cycle[cycle.index(reported) :] + cycle[: cycle.index(reported)]
            path = " -> ".join([*(link.before[0] for link in cycle), reported.before[0]])
            message = f"these DAGs start or await each other for ever: {path}"
            yield CheckFinding(reported.file, reported.line, "cycle", message)
            needs[reported.after].remove(reported.before)


def mermaid(dags: list[DagFacts]) -> str:
    """Returns a Mermaid graph of the DAGs that have links, grouped by team. A dotted arrow is a sensor."""
    edges = sorted({(link.before[0], link.after[0], link.label) for link in _links(dags) if isinstance(link, Link)})
    nodes = {name: f"d{n}" for n, name in enumerate(sorted({name for edge in edges for name in edge[:2]}))}
    lines = ["flowchart LR"]
    for team in sorted({dag.team for dag in dags if dag.dag_id in nodes}):
        members = [dag.dag_id for dag in dags if dag.team == team and dag.dag_id in nodes]
        lines += [f'  subgraph team_{team}["{team}"]', *(f'    {nodes[m]}["{m}"]' for m in members), "  end"]
    for before, after, label in edges:
        text = "".join(c if c.isalnum() or c in " _-./:" else f"#{ord(c)};" for c in label)
        lines.append(f'  {nodes[before]} {"-.->" if label == "is awaited by" else "-->"}|"{text}"| {nodes[after]}')
    return "\n".join(lines)
