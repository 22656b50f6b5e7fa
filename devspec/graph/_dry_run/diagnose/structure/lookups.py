"""Lists the names that each loader looks up in the top-level graph, and finds those that it cannot use."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from devspec._errors import counted, shorten
from devspec.graph._dry_run.diagnose.fault import Fault
from devspec.graph._dry_run.diagnose.wording import entry_name
from devspec.graph._dry_run.loaders.trial import Trial
from devspec.graph._dry_run.program.assets import listed_assets
from devspec.graph._dry_run.program.entries import EntryPoint, Names, tensor_named
from devspec.graph._dry_run.program.structure import Structure
from devspec.graph._dry_run.program.type_specs import registered_type_specs
from devspec.graph._model.table import TOP_LEVEL
from devspec.graph._ops.kernels import recorded_op


class _Lookup(NamedTuple):
    """The names that one part of a meta graph gives to the loader."""

    cause: str
    subject: str
    """Describes the part at the start of a message."""
    names: Names
    feeds_once: bool = False
    """Whether the loader refuses a tensor that is fed twice."""
    becomes_function: bool = False
    """Whether Python makes a function of the names, which cannot return a reference."""


def lookup_faults(trial: Trial) -> Iterator[Fault]:
    """Yields a fault for each name that the loader needs, and that is absent or names the wrong thing."""
    structure, lookups = trial.structure, list(_lookups(trial))
    yield from _absent_names(trial)
    yield from _init_tensors(trial)
    if not trial.loader.has_session:
        yield from _linear_operators(structure)
    names = {name for lookup in lookups for side in lookup.names for name in side}
    tensors = {name: tensor_named(name) for name in names}
    rows = structure.table.rows_named(node for node, _ in tensors.values() if node)
    for lookup in lookups:
        feeds, fetches = lookup.names
        subject = lookup.subject[0].upper() + lookup.subject[1:]
        for name, is_fed in (dict.fromkeys(fetches, False) | dict.fromkeys(feeds, True)).items():
            node, port = tensors[name]
            row = rows.get(node, 0)
            if complaint := _unusable(structure, name, row, port, is_fed):
                yield Fault(lookup.cause, 0, f"{subject} needs {complaint}.")
            elif lookup.becomes_function and not is_fed and _is_reference(structure, name, row, port):
                yield Fault(
                    "reference",
                    0,
                    f"{subject} returns {shorten(name)}, which is a reference to a variable, and Python's "
                    "loader cannot return one. Export the model again with `tf.identity` round that output.",
                )
        if lookup.feeds_once:
            for name, count in Counter(filter(None, feeds)).items():
                if count > 1:
                    what = f"feeds the tensor {shorten(name)} {count} times, which this loader refuses"
                    yield Fault(
                        "fed twice", 0, f"{subject} {what}. Export the model again, and list it once."
                    )


def _lookups(trial: Trial) -> Iterator[_Lookup]:
    """Yields all that the loader looks up, following `loader_impl.py`, `loader.cc` and `load_v1_in_v2.py`."""
    entries, is_session = trial.structure.entries, trial.loader.has_session
    for key in entries.collections.by_key:
        names = Names([], list(filter(None, entries.collections.names_in(key))))
        yield _Lookup("collection", f"the collection {shorten(key)}, which Python's importer reads,", names)
    if not _runs_steps(trial):
        return
    if EntryPoint("restore") in entries.loading:
        names = Names([entries.saver.get("filename_tensor_name", "")], [entries.saver["restore_op_name"]])
        yield _Lookup("entry", "the restore op, which the `saver_def` describes,", names)
    if is_session:  # Python's loader finds the init op among the collections or the signatures
        yield _Lookup("entry", "the init op", Names([], entries.init_ops or []))
    # A session feeds the assets only to the restore op and the init op.
    if entries.is_saved_model and (entries.loading or not is_session):
        names = Names([asset.tensor for asset in listed_assets(trial.structure.table)], [])
        yield _Lookup("asset", "the list of assets", names, feeds_once=is_session)
    wanted = trial.setting.signatures
    for key, names in entries.signature_names.items():
        subject = entry_name(EntryPoint("signature", key))
        if not is_session:  # Python makes a function of every signature, even of one that is never called
            yield _Lookup("entry", subject, names, feeds_once=True, becomes_function=True)
        elif key in entries.signatures and (wanted is None or key in wanted):
            yield _Lookup("entry", subject, Names(*(list(filter(None, side)) for side in names)))


def _runs_steps(trial: Trial) -> bool:
    """Whether the restore op and the init op are run. In a lone meta graph, only a signature needs them."""
    return trial.structure.entries.is_saved_model or not trial.loader.runs_whole_graph


def _absent_names(trial: Trial) -> Iterator[Fault]:
    """Yields the faults that `Saver._check_saver_def` and `get_init_op` find before they look a name up."""
    entries = trial.structure.entries
    if not _runs_steps(trial):
        return
    if (TOP_LEVEL, "saver_def") in trial.structure.table.parts:
        for field, noun in (("restore_op_name", "restore op"), ("save_tensor_name", "tensor that saves")):
            if not entries.saver.get(field):
                yield Fault("saver", 0, f"The `saver_def` names no {noun}.")
    if entries.init_ops is not None and len(entries.init_ops) != 1:
        listed = counted(len(entries.init_ops), "init op")
        yield Fault("init op", 0, f"The model lists {listed} where a loader needs exactly one.")


def _init_tensors(trial: Trial) -> Iterator[Fault]:
    """Yields a fault if the init op is a tensor, which raises when `get_init_op` tests it with `or`."""
    entries = trial.structure.entries
    # `legacy_init_op` is the last operand of that `or`, so only `tf.saved_model.load` goes on to test it.
    if not entries.is_saved_model or (trial.loader.has_session and not entries.has_main_op):
        return
    for name in entries.init_ops or ():
        if ":" in name:
            what = f"is the tensor {shorten(name)}, but Python's loaders need an op"
            yield Fault("init op", 0, f"The init op {what}. Export the model again with `tf.group` round it.")


def _linear_operators(structure: Structure) -> Iterator[Fault]:
    """Yields a fault for each type in a TF1 signature that `_get_element_from_tensor_info` cannot rebuild."""
    for name in sorted(set(registered_type_specs(structure.table, as_objects=False, nested=False))):
        if name.startswith("tf.linalg.LinearOperator"):
            what = f"{shorten(name.removesuffix('Spec'))}, which Python's loader cannot rebuild"
            yield Fault(
                "operator", 0, f"A signature takes or returns a {what}. Export its tensors in its place."
            )


def _unusable(structure: Structure, name: str, row: int, port: int, is_fed: bool) -> str:
    """Returns what `name` asks for and why `Graph.as_graph_element` cannot give it, or "" if it can.

    `row` is the node-table index of the node in `name`, or 0 if there is no such node. `port` is the output's
    index.
    """
    if not name:
        return "a tensor whose name is empty"
    if name.startswith("^"):
        return f"{shorten(name)}, but only a node's input may start with '^'"
    if not row:
        return f"{shorten(tensor_named(name)[0])}, which is no node"
    if ":" not in name:
        return f"a tensor to feed, but {shorten(name)} names a node: it lacks ':0'" if is_fed else ""
    count = structure.ports[structure.table.form_number(row)].output_count
    if 0 <= count <= port:  # a negative count means that the number of outputs is unknown
        return (
            f"the output {port} of {shorten(structure.table.name(row))}, which has {counted(count, 'output')}"
        )
    return ""


def _is_reference(structure: Structure, name: str, row: int, port: int) -> bool:
    op = recorded_op(structure.table.op(row))
    return ":" in name and op is not None and port < len(op.outputs) and op.outputs[port].is_ref
