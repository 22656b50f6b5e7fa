"""What a dry run did not check, and what may still go wrong after it has passed."""

import codecs
from collections import Counter
from collections.abc import Container, Iterator

from devspec._runtime import parse_or_none
from devspec.graph._dry_run.diagnose.names import NameJudge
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


def target_notes(target: Target) -> Iterator[str]:
    if others := target.unknown_types():
        yield (
            f"The target has devices of type {', '.join(others)}, whose kernels devspec does not know. "
            "Only names were checked."
        )
    if "XLA_GPU" in target.types and "GPU" not in target.types:
        yield "The target has an XLA_GPU but no GPU, which points to a broken CUDA install."


def text_notes(model: Model, table: NodeTable) -> Iterator[str]:
    """TensorFlow's loaders parse the text of a SavedModel themselves, and forgive less than devspec."""
    if model.kind != "savedmodel" or not model.is_text:
        return
    refused = "so TensorFlow cannot parse it"
    if model.encoding != "utf-8":
        yield f"The file is in UTF-16, {refused}. Save it as UTF-8 without a byte-order mark."
    elif model.reader.content.read(0, 3) == codecs.BOM_UTF8:
        yield f"The file starts with a byte-order mark, {refused}. Save it without one."
    if table.has_repeated_field:
        yield f"A node has its `device`, `name` or `op` twice, {refused}. The later one was used."


def trial_notes(trial: Trial) -> Iterator[str]:
    structure = trial.structure
    if structure.names.meshes:
        yield "DTensor rewrites a graph that has a mesh before it is placed, so only names were checked."
    if not structure.by_names_alone:
        yield from _op_notes(trial)
    if trial.setting.loader == "session" and trial.nameless_scopes:
        yield from _fusion_notes(trial)
    yield from _graph_notes(trial)
    yield from _name_notes(trial)
    yield from _displaced_notes(trial)


def _fusion_notes(trial: Trial) -> Iterator[str]:
    table = trial.structure.table
    scopes = trial.nameless_scopes & trial.structure.functions.compiled_scopes
    adders = [row for row in table.rows_of_ops({"BiasAdd"}) if table.scope(row) in scopes]
    sources = [source for row in adders for source, _ in table.inputs(row)[:1]]
    if fused := [
        row for row in sources if table.op(row) in _FUSED_OPS and "CPU" in table.device(row).upper()
    ]:
        yield (
            f"The {location_of(table, fused[0])}{_more(fused)} asks for a CPU inside a function that XLA "
            "compiles. A session may fuse it with its BiasAdd into an op that XLA refuses. "
            f"To unpin it, run `devspec pin MODEL '' --op {table.op(fused[0])}`."
        )


def _graph_notes(trial: Trial) -> Iterator[str]:
    structure = trial.structure
    table, functions, placed = structure.table, structure.functions, trial.scopes()
    if missing := [row for row in structure.order.missing_inputs() if table.scope(row) in placed]:
        names = listed(map(table.name, missing))
        yield f"Some inputs name no node, so their edges were not checked: {names}."
    if repeats := [table.name(row) for row in table.repeats]:
        yield f"Some nodes share a name, which TensorFlow refuses: {listed(repeats)}."
    if absent := [name for name in structure.calls.missing if not kernels.recorded_op(name)]:
        yield f"Some functions are called but are not in the library: {listed(absent)}."
    calls = (row for row in table.rows_of_ops(CALLS) if table.scope(row) in placed)
    if not absent and (lost := [table.name(row) for row in calls if row not in structure.calls.callees]):
        yield f"Some calls name no function, which TensorFlow refuses: {listed(lost)}."
    if unfinished := [table.scope_names[it] for it in placed if it and 0 in functions.function(it).results]:
        yield f"Some functions lack one of their results, which TensorFlow refuses: {listed(unfinished)}."
    if trial.folded:
        yield (
            "XLA cannot compile some ops that depend only on constants. TensorFlow works those out first, "
            f"but only if they are small: {listed(trial.folded)}."
        )
    if broken := sorted(set(map(entry_name, trial.broken_entries))):
        yield f"The graph lacks a node or a function that is needed by {', '.join(broken)}, which cannot run."
    for rows, words in (
        (functions.misfits, "Some functions are called with the wrong arguments, so they were not checked"),
        (functions.recursive, "Some functions are recursive, and were followed only once"),
        (
            trial.unfollowed - functions.misfits - functions.recursive,
            "Some functions run on a TPU, under an XLA launch or by a remote call, so they were not checked",
        ),
    ):
        if scopes := [scope for row in rows for _, scope in structure.calls.callees.get(row, ())]:
            yield f"{words}: {listed(table.scope_names[scope] for scope in scopes)}."


def _name_notes(trial: Trial) -> Iterator[str]:
    """On the names that would be problems, if TensorFlow did not forgive them or never meet them."""
    structure, judge = trial.structure, NameJudge(trial.structure, trial.target)
    table = structure.table
    if trial.setting.loader == "python":
        saved = Counter(filter(None, map(table.device, table.rows(Role.VARIABLE))))
        if saved:
            yield f"Python's loader ignores the saved devices of variables: {_counted(saved)}."
    if not any(judge.fault(name, use, soft=False) for name, use in structure.names.uses):
        return
    placed = trial.scopes() - trial.nameless_scopes
    unmet = set(range(len(table.scope_names))) - placed - trial.nameless_scopes
    unmet |= {OBJECTS} if trial.setting.loader == "session" else set()
    for scopes, words in (
        (placed, "Some nodes ask for a device that the target lacks, and TensorFlow runs them elsewhere"),
        (
            trial.nameless_scopes,
            "Some names match no device, but TensorFlow ignores them, because their functions are compiled "
            "or run on one device",
        ),
        (unmet, "Some names match no device, but are in parts of the model that this loader does not place"),
    ):
        if missing := _missing_names(trial, judge, scopes):
            yield f"{words}: {_counted(missing)}."


def _missing_names(trial: Trial, judge: NameJudge, scopes: Container[int]) -> Counter[str]:
    structure, missing = trial.structure, Counter[str]()
    for (name, use), count in NameCounts(structure.table.counts(structure.sites, scopes)).uses.items():
        if use is not Use.MESH and not trial.names.is_ignored(name) and judge.fault(name, use, soft=False):
            missing[name] += count
    return missing


def _counted(names: Counter[str]) -> str:
    return f"{listed(names)}, in {names.total():,} place{'s' * (names.total() > 1)}"


def _displaced_notes(trial: Trial) -> Iterator[str]:
    """An op that merely follows its variable to the CPU is not worth a note."""
    table, target, texts = trial.structure.table, trial.target, trial.names.texts
    if "GPU" not in target.types:
        return

    def lands_on_cpu(device: int, position: int) -> int:
        wanted = parse_or_none(texts[device]) or ANY
        return wanted.type == "GPU" and target.has(wanted) and target.by_preference[position].type == "CPU"

    is_displaced = PairCache(lands_on_cpu)
    rows = {
        row for graph in trial.graphs if graph.is_placed() for row in graph.assignment.displaced(is_displaced)
    }
    forms = {
        row: trial.structure.order.form(row) for row in rows if table.scope(row) not in trial.nameless_scopes
    }
    followers = (Carries.HANDLE, Carries.REF)
    told = [
        row
        for row, form in forms.items()
        if not form.supports("GPU") or set(form.inputs).isdisjoint(followers)
    ]
    if told:
        first = min(told)
        nodes = f"The {location_of(table, first)} ({forms[first].name}){_more(told)}"
        yield f"{nodes} would run on a CPU, and not on the GPU that is asked for."


def _more(found: list[int]) -> str:
    return f" and {len(found) - 1:,} more" if len(found) > 1 else ""


def _op_notes(trial: Trial) -> Iterator[str]:
    structure = trial.structure
    doubted = {
        form
        for form in structure.forms[1 : structure.table.form_count]
        if (form.priorities is None and not form.is_function)
        or form.missing_attributes()
        or form.channels_first()
        or form.name in _PYTHON_OPS
    }
    scopes = trial.scopes() | trial.nameless_scopes
    used = doubted and doubted & set().union(*map(structure.order.forms_in, scopes))
    unknown = [form for form in used if form.priorities is None and not form.is_function]
    if names := [form.name for form in unknown if form.name]:
        yield (
            f"Some ops have no entry in the kernel table of TensorFlow {kernels.version()}, so they were "
            f"taken to run anywhere: {listed(names)}."
        )
    if any(not form.name for form in unknown):
        yield "Some nodes have no op, so only their device names were checked."
    if lacking := [f"{form.name}.{name}" for form in used for name in form.missing_attributes()]:
        yield f"Some nodes lack an attribute that their kernels may depend on: {listed(lacking)}."
    if names := [form.name for form in used if form.name in _PYTHON_OPS]:
        yield f"Some ops call Python code, and run only in the process that made them: {listed(names)}."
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
        yield (
            f"The {location_of(structure.table, on_cpu[0])} ({form.name}){_more(on_cpu)} would run on a CPU "
            f"with the channels first ({form.channels_first()}). "
            "Only builds of TensorFlow with oneDNN can run that."
        )
