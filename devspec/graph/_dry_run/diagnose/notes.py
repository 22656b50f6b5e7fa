"""Finds what a dry run did not check, and what runs otherwise than it was written."""

import codecs
from collections import Counter
from collections.abc import Container, Iterable, Iterator

from devspec._names import fields_of
from devspec._runtime import parse_or_none
from devspec.graph._dry_run.diagnose.names import NameJudge
from devspec.graph._dry_run.diagnose.note_kinds import Note, NoteKind
from devspec.graph._dry_run.diagnose.wording import entry_name, listed
from devspec.graph._dry_run.loaders.trial import Trial
from devspec.graph._dry_run.placer.cache import PairCache
from devspec.graph._dry_run.placer.flat import Flag
from devspec.graph._dry_run.placer.names import ANY
from devspec.graph._dry_run.placer.placed_graph import PlacedNode
from devspec.graph._dry_run.program import kernels
from devspec.graph._dry_run.program.forms import CALLS
from devspec.graph._dry_run.program.order import Carries
from devspec.graph._dry_run.setting import Target
from devspec.graph._model.counts import NameCounts
from devspec.graph._model.places import location_of
from devspec.graph._model.table import OBJECTS, NodeTable
from devspec.graph._model.uses import Use
from devspec.graph._storage.model import Model
from devspec.graph._wire.walk import Role

_FUSED_OPS = ("MatMul", "Conv2D", "Conv3D", "DepthwiseConv2dNative")
_PYTHON_OPS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")


def target_notes(target: Target) -> Iterator[Note]:
    if others := target.unknown_types():
        yield NoteKind.UNKNOWN_DEVICE_TYPE.note(types=", ".join(others))
    if "XLA_GPU" in target.types and "GPU" not in target.types:
        yield NoteKind.BROKEN_CUDA.note()


def text_notes(model: Model, table: NodeTable) -> Iterator[Note]:
    """Yields notes on a text SavedModel that devspec can read, but TensorFlow's stricter parser cannot."""
    if model.kind != "savedmodel" or not model.is_text:
        return
    note = NoteKind.UNPARSABLE_TEXT.note
    if model.encoding != "utf-8":
        yield note(fault="The file is in UTF-16", advice="Save it as UTF-8 without a byte-order mark.")
    elif model.reader.content.read(0, 3) == codecs.BOM_UTF8:
        yield note(fault="The file starts with a byte-order mark", advice="Save it without one.")
    if table.has_repeated_field:
        yield note(fault="A node has its `device`, `name` or `op` twice", advice="The later one was used.")


def trial_notes(trial: Trial, described: NodeTable, at_fault: Container[str]) -> Iterator[Note]:
    """Yields the notes on the graph of the table `described`, but none on the device names `at_fault`.

    `trial` may be that of a mended copy, which gets further than the graph itself. It then only tells which
    parts of the graph run.
    """
    structure = trial.structure
    if structure.names.meshes:
        yield NoteKind.DTENSOR.note()
    if not structure.by_names_alone:
        yield from _op_notes(trial)
    if trial.setting.loader == "session" and trial.nameless_scopes:
        yield from _fusion_notes(trial, described)
    yield from _graph_notes(trial)
    yield from _name_notes(trial, described, at_fault)
    yield from _displaced_notes(trial, described)


def _fusion_notes(trial: Trial, table: NodeTable) -> Iterator[Note]:
    scopes = trial.nameless_scopes & trial.structure.functions.compiled_scopes
    adders = [row for row in table.rows_of_ops({"BiasAdd"}) if table.scope(row) in scopes]
    sources = [source for row in adders for source, _ in table.inputs(row)[:1]]
    fusable = [row for row in sources if table.op(row) in _FUSED_OPS]
    if fused := [row for row in fusable if (fields_of(table.device(row)) or ANY).type == "CPU"]:
        yield NoteKind.FUSION.note(
            nodes=f"{location_of(table, fused[0])}{_more(fused)}", op=table.op(fused[0])
        )


def _graph_notes(trial: Trial) -> Iterator[Note]:
    structure = trial.structure
    table, functions, placed = structure.table, structure.functions, trial.scopes()

    def called_by(rows: Iterable[int]) -> list[str]:
        return [table.scope_names[scope] for row in rows for _, scope in structure.calls.callees.get(row, ())]

    absent = [name for name in structure.calls.missing if not kernels.recorded_op(name)]
    calls = [row for row in table.rows_of_ops(CALLS) if table.scope(row) in placed and not absent]
    faults = {
        "Some inputs name no node, so their edges were not checked": [
            table.name(row) for row in structure.order.missing_inputs() if table.scope(row) in placed
        ],
        "Some nodes share a name, which TensorFlow refuses": list(map(table.name, table.repeats)),
        "Some functions are called but are not in the library": absent,
        "Some calls name no function, which TensorFlow refuses": [
            table.name(row) for row in calls if row not in structure.calls.callees
        ],
        "Some functions lack one of their results, which TensorFlow refuses": [
            table.scope_names[scope] for scope in placed if scope and 0 in functions.function(scope).results
        ],
        "Some functions are called with the wrong arguments, so they were not checked": called_by(
            functions.misfits
        ),
    }
    yield from (
        NoteKind.BROKEN_GRAPH.note(fault=fault, names=listed(names))
        for fault, names in faults.items()
        if names
    )
    if trial.folded:
        yield NoteKind.FOLDED.note(ops=listed(trial.folded))
    if broken := sorted(set(map(entry_name, trial.broken_entries))):
        yield NoteKind.BROKEN_ENTRY.note(entries=", ".join(broken))
    if names := called_by(functions.recursive):
        yield NoteKind.RECURSIVE.note(functions=listed(names))
    if names := called_by(trial.unfollowed - functions.misfits - functions.recursive):
        yield NoteKind.UNCHECKED_FUNCTION.note(functions=listed(names))


def _name_notes(trial: Trial, table: NodeTable, at_fault: Container[str]) -> Iterator[Note]:
    """Yields notes on the names that match no device, and that TensorFlow forgives or never meets."""
    structure, judge = trial.structure, NameJudge(trial.structure, trial.target)
    if trial.setting.loader == "python":
        saved = Counter(filter(None, map(table.device, table.rows(Role.VARIABLE))))
        if saved:
            yield NoteKind.VARIABLE_DEVICE.note(names=_counted(saved))

    def is_missing(name: str, use: Use) -> bool:
        if use is Use.MESH or trial.names.is_ignored(name):
            return False
        return judge.fault(name, use, soft=False) is not None

    if not any(is_missing(name, use) for name, use in structure.names.uses):
        return
    placed = trial.scopes() - trial.nameless_scopes
    unmet = set(range(len(table.scope_names))) - placed - trial.nameless_scopes
    if trial.setting.loader == "session":
        unmet.add(OBJECTS)
    scopes_by_kind = {
        NoteKind.RUNS_ELSEWHERE: placed,
        NoteKind.IGNORED_NAME: trial.nameless_scopes,
        NoteKind.UNUSED_NAME: unmet,
    }
    for kind, scopes in scopes_by_kind.items():
        missing = Counter[str]()
        for (name, use), count in NameCounts(table.counts(structure.sites, scopes)).uses.items():
            if name not in at_fault and is_missing(name, use):
                missing[name] += count
        if missing:
            yield kind.note(names=_counted(missing))


def _counted(names: Counter[str]) -> str:
    return f"{listed(names)}, in {names.total():,} {'places' if names.total() > 1 else 'place'}"


def _displaced_notes(trial: Trial, described: NodeTable) -> Iterator[Note]:
    """Yields a note on the nodes that ask for a GPU which is there, and land on a CPU all the same."""
    table, target, order = trial.structure.table, trial.target, trial.structure.order
    if "GPU" not in target.types:
        return

    def lands_on_cpu(device: int, position: int) -> int:
        wanted = parse_or_none(trial.names.texts[device]) or ANY
        return wanted.type == "GPU" and target.has(wanted) and target.by_preference[position].type == "CPU"

    def only_follows_its_variable(row: int) -> bool:
        form = order.form(row)
        return form.supports("GPU") and not {Carries.HANDLE, Carries.REF}.isdisjoint(form.inputs)

    is_displaced = PairCache(lands_on_cpu)
    placed = [graph for graph in trial.graphs if graph.is_placed()]
    rows = [
        row
        for row in sorted({row for graph in placed for row in graph.assignment.displaced(is_displaced)})
        if table.scope(row) not in trial.nameless_scopes
        and table.device(row) == described.device(row)
        and not only_follows_its_variable(row)
    ]
    if rows:
        yield NoteKind.RUNS_ON_CPU.note(
            nodes=f"{location_of(table, rows[0])} ({table.op(rows[0])}){_more(rows)}"
        )


def _more(found: list[int]) -> str:
    return f" and {len(found) - 1:,} more" if len(found) > 1 else ""


def _op_notes(trial: Trial) -> Iterator[Note]:
    structure = trial.structure
    doubted = {
        form
        for form in structure.forms[1 : structure.table.form_count]
        if (form.priorities is None and not form.is_function)
        or form.missing_attributes()
        or form.channels_first()
        or form.name in _PYTHON_OPS
    }
    if not doubted:
        return
    used = doubted & set().union(*map(structure.order.forms_in, trial.scopes().union(trial.nameless_scopes)))
    unknown = [form for form in used if form.priorities is None and not form.is_function]
    if names := [form.name for form in unknown if form.name]:
        yield NoteKind.UNKNOWN_OP.note(version=kernels.version(), ops=listed(names))
    if any(not form.name for form in unknown):
        yield NoteKind.NO_OP.note()
    if lacking := [f"{form.name}.{name}" for form in used for name in form.missing_attributes()]:
        fault = "Some nodes lack an attribute that their kernels may depend on"
        yield NoteKind.BROKEN_GRAPH.note(fault=fault, names=listed(lacking))
    if names := [form.name for form in used if form.name in _PYTHON_OPS]:
        yield NoteKind.PYTHON_OP.note(ops=listed(names))
    channels_first = {form for form in used if form.channels_first()}
    nodes = [
        PlacedNode(graph, number) for graph in trial.graphs for number in graph.flat.having(channels_first)
    ]
    on_cpu = sorted(
        {
            node.row
            for node in nodes
            if node.position >= 0
            and not node.flags & Flag.MADE
            and trial.target.by_preference[node.position].type == "CPU"
        }
    )
    if on_cpu:
        form = structure.order.form(on_cpu[0])
        first = f"{location_of(structure.table, on_cpu[0])} ({form.name}){_more(on_cpu)}"
        yield NoteKind.CHANNELS_FIRST.note(nodes=first, data_format=form.channels_first() or "")
