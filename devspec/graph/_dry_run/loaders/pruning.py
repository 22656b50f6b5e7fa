"""Cuts out of the top-level graph what one run needs, as TensorFlow's `RewriteGraphForExecution` does."""

from collections.abc import Iterable, Mapping

from devspec.graph._dry_run.placer.assignment import Assignment
from devspec.graph._dry_run.placer.flat import Flag, FlatGraph
from devspec.graph._dry_run.placer.inlining import Inliner
from devspec.graph._dry_run.placer.placer import Placer
from devspec.graph._dry_run.program.entries import EntryPoint, FeedsAndFetches
from devspec.graph._dry_run.program.functions import INLINE


def pruned_graphs(
    placer: Placer,
    whole: FlatGraph,
    assignment: Assignment | None,
    runs: Mapping[EntryPoint, FeedsAndFetches],
    by_python: bool,
) -> dict[EntryPoint, Inliner | None]:
    """Returns the start of a flat graph for each run, or None for a run that fetches a missing node.

    With an `assignment` of `whole`, each node asks for the device that it has there.
    """
    nodes = _nodes_by_name(whole, runs.values())
    parts: dict[EntryPoint, Inliner | None] = dict.fromkeys(runs)
    calls: list[int] = []
    for entry, run in runs.items():
        if all(name in nodes for name, _ in run.fetches):
            inliner = parts[entry] = placer.inliner(by_python)
            _add_needed_nodes(inliner, whole, assignment, run, nodes, by_python)
            calls += inliner.waiting_calls()
    # A model that is too large is refused before the first of its runs is inlined.
    placer.budget.require(placer.structure.functions.size_when_run(calls, INLINE))
    return parts


def _nodes_by_name(whole: FlatGraph, runs: Iterable[FeedsAndFetches]) -> dict[str, int]:
    """Returns the node of each name that is fed or fetched. One search serves all runs."""
    rows = whole.table.rows_named(name for run in runs for name, _ in run.feeds + run.fetches)
    by_row = whole.outermost(set(rows.values()))
    return {name: by_row[row] for name, row in rows.items() if row in by_row}


def _add_needed_nodes(
    inliner: Inliner,
    whole: FlatGraph,
    assignment: Assignment | None,
    run: FeedsAndFetches,
    nodes: dict[str, int],
    by_python: bool,
) -> None:
    fed = {(nodes[name], port) for name, port in run.feeds if name in nodes}
    targets = [nodes[name] for name, port in run.fetches if (nodes[name], port) not in fed]
    # A fed node without inputs, such as a placeholder, stays to stand for the argument that replaces it.
    cut = {(node, port) for node, port in fed if whole.inputs(node)}
    inliner.add_part(whole, targets, cut, assignment)
    part = inliner.flat
    for node in part.outermost({whole.row(node) for node, _ in fed - cut}).values():
        # Python makes it an argument of a function, which is wherever its value is.
        part.change(node, 0 if by_python else part.device(node), part.flags(node) | Flag.MADE)
