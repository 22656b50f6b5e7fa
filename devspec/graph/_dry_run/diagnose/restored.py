"""Finds the tensors that a loader restores, and that the model's checkpoint does not have."""

from collections.abc import Set

from devspec.graph._dry_run.loaders.trial import Trial
from devspec.graph._dry_run.program.entries import EntryPoint, EntryPoints
from devspec.graph._dry_run.program.messages import read_strings
from devspec.graph._dry_run.program.structure import Structure
from devspec.graph._wire import checkpoint_index
from devspec.graph._wire.walk import Role

_LONGEST_LIST = 4 * checkpoint_index.LARGEST
"""The most bytes of names that are read for one restore op. No index within the limit has more."""


def unsaved_tensors(trial: Trial, saved: Set[str], as_objects: bool) -> set[str]:
    """Returns the names that the model's restore op reads, and that are not in `saved`.

    With `as_objects`, Python's loader restores a TF2 model's objects. It does not run the restore op, but
    needs the same tensors.
    """
    structure, restore = trial.structure, trial.structure.entries.loading.get(EntryPoint("restore"))
    if restore is None:
        return set()
    lacking = {
        row: set(_names_read_by(structure, row)) - saved for row in structure.table.rows_of_ops({"RestoreV2"})
    }
    rows = [row for row in lacking if lacking[row] and _reads_given_path(structure, row, restore.feeds[0][0])]
    if not rows:
        return set()
    if as_objects:
        entries, scopes = structure.entries, _scopes_called_by(structure, restore.fetches[0][0])
        owners = {_owner(entries, name) for name in saved}
        names = (name for row in rows if structure.table.scope(row) in scopes for name in lacking[row])
        return {name for name in names if _owner(entries, name) not in owners}
    graphs = [graph.flat for graph in trial.graphs if graph.entry.kind == "restore"]
    forms = set(map(structure.order.form, rows))
    run = {flat.row(node) for flat in graphs for node in flat.having(forms)}
    return {name for row in run.intersection(rows) for name in lacking[row]}


def _names_read_by(structure: Structure, row: int) -> list[str]:
    """Returns the `tensor_names` of a RestoreV2 node, or [] if they are not a constant."""
    table = structure.table
    constants = [source for source, _ in table.inputs(row)[1:2] if table.op(source) == "Const"]
    value = table.value(constants[0], _LONGEST_LIST) if constants else None
    return read_strings(table.reader, value) if value else []


def _reads_given_path(structure: Structure, row: int, filename_node: str) -> bool:
    """Returns whether a RestoreV2 node reads the checkpoint that the loader names, and not some other."""
    table = structure.table
    source, _ = table.inputs(row)[0]
    return table.role(source) == Role.ARGUMENT or table.name(source) == filename_node


def _scopes_called_by(structure: Structure, node: str) -> set[int]:
    """Returns the functions that a top-level node calls, directly or not."""
    calls, rows = structure.calls, structure.table.rows_named([node]).values()
    return set(calls.reached_from(scope for row in rows for _, scope in calls.callees.get(row, ())))


def _owner(entries: EntryPoints, name: str) -> tuple[int, str]:
    """Returns the object that the path in a tensor's name leads to, and the rest of the name.

    Several paths can lead to one object, and Python's loader finds the object's tensor under any of them.
    """
    number, steps = 0, name.split("/")
    for at, step in enumerate(steps):
        if step not in entries.object(number).children:
            return number, "/".join(steps[at:])
        number = entries.object(number).children[step]
    return number, ""
