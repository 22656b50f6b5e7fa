"""How a session loads and runs a graph: it places the top level once, and then what each run needs."""

from devspec.graph._dry_run.loaders.execution import INLINE, LOWER, Executor
from devspec.graph._dry_run.loaders.trial import Route, Trial
from devspec.graph._dry_run.placer.constraints import FailureKind
from devspec.graph._dry_run.placer.flat import Flag, FlatGraph
from devspec.graph._dry_run.placer.inlining import Inliner
from devspec.graph._dry_run.placer.placed_graph import PlacedGraph, PlacedNode
from devspec.graph._dry_run.program.entries import EntryPoint, FeedsAndFetches
from devspec.graph._dry_run.program.order import Trait
from devspec.graph._model.table import TOP_LEVEL

GRAPH = EntryPoint("graph")


class Session:
    """Without `graphs`, there is one that needs every node."""

    def __init__(self, trial: Trial, executor: Executor, graphs: dict[EntryPoint, FeedsAndFetches]) -> None:
        self._trial, self._executor = trial, executor
        self._makers: dict[str, PlacedNode] = {}
        inliner = trial.inliner(by_python=False)
        inliner.add_scope(TOP_LEVEL)
        inliner.expand(LOWER)
        top, failures = trial.place(
            inliner.flat, trial.constraint_table(trial.setting.soft), self._route(GRAPH)
        )
        if graphs:
            failures = [
                failure for failure in failures if failure.kind is not FailureKind.NO_KERNEL_ON_ITS_TASK
            ]
        is_placed = not top.has_failed and all(
            it.kind is FailureKind.NO_KERNEL_ON_ITS_TASK for it in failures
        )
        if (
            is_placed
            and not trial.structure.missing_colocations()
            and TOP_LEVEL not in trial.structure.order.cycles
        ):
            trial.top_level = top
        self._top = trial.keep(top, failures)
        self.outcomes: dict[EntryPoint, PlacedGraph | None] = dict.fromkeys(graphs)
        if any(failure.kind is not FailureKind.UNPLACED for failure in failures):
            return
        if graphs:
            self.outcomes |= {entry: self._run(entry, graph) for entry, graph in graphs.items()}
        elif top.flat.calls:
            self._run(GRAPH, None)
        else:
            executor.execute(top, self._route(GRAPH))

    def _route(self, entry: EntryPoint) -> Route:
        return Route(entry, False, self._trial.setting.soft)

    def _run(self, entry: EntryPoint, wanted: FeedsAndFetches | None) -> PlacedGraph | None:
        """Grappler inlines the calls, and places the outcome softly. It removes dead code if that fails."""
        trial, route = self._trial, self._route(entry)
        inliner = trial.inliner(by_python=False)
        if not add_needed_part(trial, inliner, self._top.flat, wanted, self._top):
            trial.broken_entries.append(entry)
            return None
        constraint_table = trial.constraint_table(soft=True, is_settled=not inliner.expand(INLINE))
        graph, failures = trial.place(inliner.flat, constraint_table, route)
        if failures and inliner.flat.keep(inliner.flat.live()):
            graph, failures = trial.place(inliner.flat, constraint_table, route)
        trial.keep(graph, failures)
        if not failures and wanted:
            self._check_makers(graph)
        return self._executor.execute(graph, route)

    def _check_makers(self, graph: PlacedGraph) -> None:
        """A resource's value stays on the device of the first run that used it."""
        for number in graph.flat.with_trait(Trait.MAKES_RESOURCE):
            maker = PlacedNode(graph, number)
            first = self._makers.setdefault(graph.flat.path(number), maker)
            if first.position != maker.position:
                self._trial.fail(FailureKind.MOVED, maker, first)


def add_needed_part(
    trial: Trial,
    inliner: Inliner,
    whole: FlatGraph,
    wanted: FeedsAndFetches | None,
    placed: PlacedGraph | None,
) -> bool:
    """Copy what a run needs of the top level. False if it names a node that is not there."""
    assignment = placed.assignment if placed else None
    if wanted is None:
        inliner.add_part(whole, None, set(), assignment)
        return True
    rows = trial.structure.table.rows_named(name for name, _ in wanted.feeds + wanted.fetches)
    by_row = whole.outermost(set(rows.values()))
    nodes = {name: by_row[row] for name, row in rows.items() if row in by_row}
    if any(name not in nodes for name, _ in wanted.fetches):
        return False
    fed = {(nodes[name], port) for name, port in wanted.feeds if name in nodes}
    targets = [nodes[name] for name, port in wanted.fetches if (nodes[name], port) not in fed]
    # A fed source stays, to stand for the argument that takes its place.
    inliner.add_part(whole, targets, {(node, port) for node, port in fed if whole.inputs(node)}, assignment)
    part = inliner.flat
    for node in part.outermost({whole.row(node) for node, _ in fed if not whole.inputs(node)}).values():
        part.change(node, part.device(node), part.flags(node) | Flag.MADE)
    return True
