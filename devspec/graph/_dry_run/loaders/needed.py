"""Finds the nodes that a call of a signature can run, once Grappler has removed what it does not need."""

from collections import defaultdict
from collections.abc import Iterator

from devspec.graph._dry_run.placer.flat import Flag, FlatGraph
from devspec.graph._dry_run.placer.placed_graph import PlacedGraph
from devspec.graph._dry_run.program.forms import CALLS, Form
from devspec.graph._dry_run.program.messages import read_flag
from devspec.graph._dry_run.program.order import Trait
from devspec.graph._dry_run.program.structure import Structure
from devspec.graph._model.calls import closure

_Output = tuple[int, int]
"""A node and the index of one of its outputs."""
_CONTROL = -1
_PARTS_OF_A_LOOP = ("cond", "body")
_SWITCHES = ("Switch", "RefSwitch")
_READS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd")
"""Stateful ops that Grappler knows to have no side effects."""


def needed_nodes(structure: Structure, graph: PlacedGraph) -> set[int]:
    """Returns the nodes that run when a signature is called, for some value of its inputs."""
    flat, branches = graph.flat, _Branches(structure, graph)
    removed, skipped = branches.untaken(is_folded=True), branches.untaken(is_folded=False)

    def sources(output: _Output) -> list[_Output]:
        node, port = output
        if port == _CONTROL and _needs_values(flat, node):
            edges = [(node, 0)]
        elif port == _CONTROL:  # Grappler makes a NoOp of a node whose value is not used
            edges = [(it, _CONTROL) for it, _ in _edges_into(flat, node)]
        elif flat.form(node).name == "IdentityN":
            edges = flat.inputs(node)[port : port + 1] + _control_edges_into(flat, node)
        else:
            edges = [(node, 0)] if port else _edges_into(flat, node)
        return [(source, at) for source, at in edges if source and source not in removed]

    outputs = closure(_fetched_outputs(structure, graph), sources)
    return {
        node for node, port in outputs if port != _CONTROL or flat.form(node).name not in _READS
    } - skipped


def _needs_values(flat: FlatGraph, node: int) -> bool:
    """Returns whether a node has side effects or chooses a branch, so that Grappler leaves it as it is."""
    form = flat.form(node)
    has_side_effects = form.traits & Trait.STATEFUL and form.name not in _READS
    return bool(has_side_effects or form.name in _SWITCHES or flat.flags(node) & Flag.EXPANDED)


def _edges_into(flat: FlatGraph, node: int) -> list[_Output]:
    return flat.inputs(node) + _control_edges_into(flat, node)


def _control_edges_into(flat: FlatGraph, node: int) -> list[_Output]:
    """Returns a node's control inputs. The call or the branch that it was inlined from counts as one."""
    return [(source, _CONTROL) for source in (*flat.control_inputs(node), flat.call(node))]


class _Branches:
    """Tells which branches of one signature's graph no input can lead to."""

    def __init__(self, structure: Structure, graph: PlacedGraph) -> None:
        self._flat, table = graph.flat, structure.table
        self._users: defaultdict[int, list[_Output]] = defaultdict(list)
        """For each node, the nodes that depend on it, each with the output that it takes."""
        for node in range(1, len(self._flat)):
            for source, port in _edges_into(self._flat, node):
                self._users[source].append((node, port))

        fed = table.rows_named(name for name, _ in structure.entries.signatures[graph.entry.name].feeds)
        unknown = [
            *self._flat.outermost(set(fed.values())).values(),
            *self._takers(0),  # their input is a fed value
            *self._having("Placeholder"),
            *self._flat.with_trait(Trait.STATEFUL),
        ]
        self._varying = set(closure(unknown, self._takers))
        self._from_defaults = set(closure(self._having("PlaceholderWithDefault"), self._takers))

        passers = set(self._having("Identity", "PlaceholderWithDefault", "Squeeze"))
        self._flags: dict[int, bool] = {}
        for node in self._flat.having(set(filter(_is_constant_bool, self._flat.forms))):
            if value := table.value(self._flat.row(node)):
                holders = closure([node], lambda it: passers.intersection(self._takers(it)))
                self._flags |= dict.fromkeys(holders, read_flag(table.reader, value))

    def _having(self, *ops: str) -> list[int]:
        return self._flat.having({form for form in self._flat.forms if form.name in ops})

    def _takers(self, node: int) -> list[int]:
        return [user for user, port in self._users[node] if port != _CONTROL]

    def untaken(self, is_folded: bool) -> set[int]:
        """Returns the nodes of the branches that a constant condition rules out, or may rule out.

        With `is_folded`, those are the branches that Grappler removes. The others stay in the graph, so the
        nodes that compute their inputs still run.
        """
        starts, joins = set(), set(self._flat.with_trait(Trait.MERGE))
        for start, condition, value in self._starts():
            is_taken = condition in self._varying or (
                value is not None and self._flags.get(condition) is value
            )
            if not is_taken and is_folded == (value is not None and condition not in self._from_defaults):
                starts.add(start)
            if start in self._flat.labels:
                joins.add(self._flat.control_inputs(start)[-1])
        return set(closure(starts - joins, lambda it: {user for user, _ in self._users[it]} - joins))

    def _starts(self) -> Iterator[tuple[int, int, bool | None]]:
        """Yields the first nodes of each branch, each with its condition and the value that leads to it.

        For a branch of a Case, that value is None.
        """
        flat = self._flat
        for switch in self._having(*_SWITCHES):
            if not flat.flags(switch) & Flag.MADE and len(flat.inputs(switch)) == 2:
                condition, _ = flat.inputs(switch)[1]
                yield from (
                    (user, condition, port == 1) for user, port in self._users[switch] if port != _CONTROL
                )
        for branch, label in flat.labels.items():
            if label not in _PARTS_OF_A_LOOP and flat.control_inputs(branch):
                # The last control input of a lowered branch is its If or Case.
                for condition, _ in flat.inputs(flat.control_inputs(branch)[-1])[:1]:
                    yield branch, condition, {"then": True, "else": False}.get(label)


def _is_constant_bool(form: Form) -> bool:
    return form.name == "Const" and form.attributes.get("dtype") == ("bool",)


def _fetched_outputs(structure: Structure, graph: PlacedGraph) -> Iterator[tuple[int, int]]:
    """Yields the node and port of each output of a signature. For an inlined call, that is its result."""
    flat, table, fetches = graph.flat, structure.table, structure.entries.signatures[graph.entry.name].fetches
    rows = table.rows_named(name for name, _ in fetches)
    nodes = flat.outermost(set(rows.values()))
    results: dict[int, list[int]] = {
        row: [] for row, node in nodes.items() if flat.flags(node) & Flag.EXPANDED and table.op(row) in CALLS
    }
    # Inlining makes an Identity for each argument and each result. Only an argument's borrows its device.
    for node in range(1, len(flat)) if results else ():
        if flat.row(node) in results and flat.flags(node) & (Flag.MADE | Flag.BORROWS) == Flag.MADE:
            results[flat.row(node)].append(node)
    for name, port in fetches:
        row = rows.get(name, 0)
        if row in results:
            yield from ((result, 0) for result in results[row][port : port + 1])
        elif row in nodes:
            yield nodes[row], port
