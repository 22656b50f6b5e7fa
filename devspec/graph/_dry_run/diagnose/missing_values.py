"""Finds the placeholders, variables and lookup tables that a signature reads before they have a value."""

from collections.abc import Iterator
from typing import NamedTuple

from devspec.graph._dry_run.diagnose.fault import Fault
from devspec.graph._dry_run.diagnose.reach import Reach
from devspec.graph._dry_run.diagnose.wording import entry_name
from devspec.graph._dry_run.loaders.loading import try_out
from devspec.graph._dry_run.loaders.trial import Trial
from devspec.graph._dry_run.program import kernels
from devspec.graph._dry_run.program.entries import EntryPoint
from devspec.graph._dry_run.program.structure import Structure
from devspec.graph._dry_run.setting import Setting
from devspec.graph._model.places import location_of
from devspec.graph._model.table import TOP_LEVEL, NodeTable

_SHAPE_OPS = frozenset({"Shape", "ShapeN", "Size", "Rank"})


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
    readers={"Variable", "VariableV2", "ReadVariableOp", "ResourceGather", "ResourceGatherNd"},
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
        for row in map(graph.flat.row, graph.flat.having(forms)):
            if table.scope(row) == TOP_LEVEL and table.name(row) not in fed and _always_runs(table, row):
                what = f"is a placeholder that {entry_name(graph.entry)} needs, but has no input for"
                yield Fault("placeholder", row, f"The {location_of(table, row)} {what}.")


def _always_runs(table: NodeTable, row: int) -> bool:
    """Returns whether a placeholder that a signature depends on is sure to run, and so must be fed.

    A placeholder with a control input may be in a `tf.cond` branch that is not taken. One that feeds an op
    such as Shape may be removed when Grappler replaces that op with a constant.
    """
    users = table.users([row]).get(row, ())
    return not table.inputs(row) and not any(table.op(user) in _SHAPE_OPS for user in users)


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
        for row in sorted(reach.run(table.rows_of_ops(state.readers))):
            yield Fault(state.filled_by.kind, row, f"The {location_of(table, row)} {state.complaint}")
