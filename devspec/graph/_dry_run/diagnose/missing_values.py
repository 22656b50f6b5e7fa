"""Finds the placeholders, variables and lookup tables that a signature reads before they have a value."""

from collections.abc import Iterator
from typing import NamedTuple

from devspec.graph._dry_run.diagnose.fault import Fault
from devspec.graph._dry_run.diagnose.reach import Reach
from devspec.graph._dry_run.diagnose.wording import entry_name
from devspec.graph._dry_run.loaders.loading import try_out
from devspec.graph._dry_run.loaders.trial import Trial
from devspec.graph._dry_run.placer.flat import Flag
from devspec.graph._dry_run.placer.placed_graph import PlacedGraph
from devspec.graph._dry_run.program import kernels
from devspec.graph._dry_run.program.entries import EntryPoint
from devspec.graph._dry_run.program.forms import CALLS
from devspec.graph._dry_run.program.structure import Structure
from devspec.graph._dry_run.setting import Setting
from devspec.graph._model.places import location_of
from devspec.graph._model.table import TOP_LEVEL

_MAY_SKIP_INPUTS = frozenset({"Merge", "RefMerge", "If", "StatelessIf", "Case", "StatelessCase", *CALLS})


class _State(NamedTuple):
    """Describes how one kind of resource, either variables or lookup tables, gets its values in a session.

    `filled_by` is the loading step that normally sets the values. `makers` are the ops that create such a
    resource, and `readers` are the ops that read it. `complaint` is the message for a read that has no value.
    """

    filled_by: EntryPoint
    makers: set[str]
    readers: set[str]
    fillers: set[str]
    """The ops that set or test the resource's value. If one runs, the model may initialize itself."""
    complaint: str


_VARIABLES = _State(
    EntryPoint("restore"),
    makers={"Variable", "VariableV2", "VarHandleOp"},
    readers={
        "Variable",
        "VariableV2",
        "ReadVariableOp",
        "ResourceGather",
        "ResourceGatherNd",
        "VariableShape",
    },
    fillers={"Assign", "AssignVariableOp", "IsVariableInitialized", "VarIsInitializedOp"},
    complaint=(
        "reads a variable, but the model has no `saver_def`, so TF Serving and the C API restore none. "
        "Export the model again with a saver, or freeze it."
    ),
)
_TABLES = _State(
    EntryPoint("init"),
    makers={"HashTable", "HashTableV2"},
    readers={"LookupTableFind", "LookupTableFindV2"},
    fillers={
        *("InitializeTable", "InitializeTableV2", "InitializeTableFromDataset"),
        *("InitializeTableFromTextFile", "InitializeTableFromTextFileV2"),
        *("LookupTableImport", "LookupTableImportV2"),
        *("MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable"),
        *("MutableHashTableV2", "MutableHashTableOfTensorsV2", "MutableDenseHashTableV2"),
    },
    complaint=(
        "reads a table, but the model has no init op, so a session's loader initializes none. "
        "Export the model again with `main_op=tf.compat.v1.tables_initializer()`."
    ),
)


def missing_values(trial: Trial, reach: Reach) -> Iterator[Fault]:
    """Yields the faults of unfed placeholders and of uninitialized tables."""
    if trial.loads and trial.structure.entries.signatures and TOP_LEVEL in reach.imported:
        yield from _unfed_placeholders(trial)
    if _may_be_unfilled(_TABLES, trial.structure, trial.setting):
        yield from _unfilled(_TABLES, trial)


def unrestored_variables(structure: Structure, setting: Setting) -> Iterator[Fault]:
    """Yields a fault for each read of a variable, if the model has no restore op for a session to run."""
    if _may_be_unfilled(_VARIABLES, structure, setting):
        # Ignore every device name, so that the answer also holds after `fix` has changed the names.
        trial = try_out(structure, setting, ignored=frozenset(structure.table.device_names()))
        yield from _unfilled(_VARIABLES, trial)


def _may_be_unfilled(state: _State, structure: Structure, setting: Setting) -> bool:
    """Returns whether a session would load the model without initializing its variables or lookup tables.

    `state` says which of the two to check. The result is True if the model has signatures and such resources,
    but lacks the restore op or init op that gives the resources their values.
    """
    entries = structure.entries
    if setting.loader != "session" or not entries.signatures or state.filled_by in entries.loading:
        return False
    return any(form.name in state.makers for form in structure.forms)


def _unfed_placeholders(trial: Trial) -> Iterator[Fault]:
    """Yields a fault for each placeholder that a signature depends on, but does not list as an input."""
    table, signatures = trial.structure.table, trial.structure.entries.signatures
    forms = {form for form in trial.structure.forms if form.name == "Placeholder"}
    for name, graph in trial.signatures.items():
        if graph is None:
            continue
        fed = {node for node, _ in signatures[name].feeds}
        rows = {node: graph.flat.row(node) for node in graph.flat.having(forms)}
        unfed = {
            node for node, row in rows.items() if table.scope(row) == TOP_LEVEL and table.name(row) not in fed
        }
        # Python's loader refuses the signature before Grappler can remove a node from it.
        if unfed and trial.setting.loader == "session":
            unfed &= _needed_nodes(trial.structure, graph)
        for row in sorted(rows[node] for node in unfed):
            what = f"is a placeholder that {entry_name(graph.entry)} needs, but has no input for"
            yield Fault("placeholder", row, f"The {location_of(table, row)} {what}.")


def _needed_nodes(structure: Structure, graph: PlacedGraph) -> set[int]:
    """Returns the nodes whose values a signature needs, whichever branches are taken.

    It leaves out what Grappler may remove: control inputs, and the unused inputs of an IdentityN or a call.
    """
    flat, pending = graph.flat, list(_fetched_outputs(structure, graph))
    seen = set()
    while pending:
        node, port = pending.pop()
        form = flat.form(node)
        output = node, port if form.name == "IdentityN" else 0
        if not node or output in seen:
            continue
        seen.add(output)
        if form.name == "IdentityN":
            pending += flat.inputs(node)[port : port + 1]
        elif not form.is_function and form.name not in _MAY_SKIP_INPUTS:
            pending += flat.inputs(node)
    return {node for node, _ in seen}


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


def _unfilled(state: _State, trial: Trial) -> Iterator[Fault]:
    """Yields a fault for each node that reads an uninitialized variable or lookup table.

    `state` says which of the two to check. Nothing is reported if the model runs any op that might do the
    initializing, which includes any custom op.
    """
    structure, table, reach = trial.structure, trial.structure.table, Reach(trial)
    if not (trial.loads and reach.run(table.rows_of_ops(state.makers))):
        return
    ops = {form.name for form in structure.forms if form.name and not form.is_function}
    custom_ops = {name for name in ops if not kernels.recorded_op(name)}
    if not reach.run(table.rows_of_ops(state.fillers | custom_ops)):
        graphs = filter(None, trial.signatures.values())
        needed = {graph.flat.row(node) for graph in graphs for node in _needed_nodes(structure, graph)}
        for row in sorted(needed & reach.run(table.rows_of_ops(state.readers))):
            yield Fault(state.filled_by.kind, row, f"The {location_of(table, row)} {state.complaint}")
