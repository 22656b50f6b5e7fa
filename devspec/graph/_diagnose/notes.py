"""What a dry run did not check, and what may still go wrong after it has passed."""

import codecs
from collections.abc import Iterable, Iterator

from devspec._errors import shorten
from devspec.graph._model.places import location_of
from devspec.graph._model.table import NodeTable
from devspec.graph._placer import kernels
from devspec.graph._placer.dry_run import DryRun
from devspec.graph._placer.target import Target
from devspec.graph._storage.model import Model

_LISTED = 5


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


def run_notes(run: DryRun) -> Iterator[str]:
    structure = run.structure
    table, placed = structure.table, set(structure.placed_scopes)
    if structure.names.meshes:
        yield "DTensor rewrites a graph that has a mesh before it is placed, so only names were checked."
    if not structure.by_names_alone:
        yield from _op_notes(run)
    if missing := [row for scope, row in structure.order.missing_inputs() if scope in placed]:
        names = listed(table.name(row) for row in missing)
        yield f"Some inputs name no node, so their edges were not checked: {names}."
    if repeats := [table.name(row) for row in table.repeats]:
        yield f"Some nodes share a name, which TensorFlow refuses: {listed(repeats)}."
    if absent := [name for name in structure.calls.missing if not kernels.recorded_op(name)]:
        yield f"Some functions are called but are not in the library: {listed(absent)}."
    if structure.compiled_scopes:
        names = listed(table.scope_names[scope] for scope in structure.compiled_scopes)
        yield f"XLA compiles some functions, so only their device names were checked: {names}."
    if name := structure.recursive_function():
        yield f"The function {shorten(name)} is recursive. Its body was placed once, on its own."


def _op_notes(run: DryRun) -> Iterator[str]:
    structure, target = run.structure, run.rules.target
    doubted = {
        form
        for form in structure.forms[1:]
        if (form.priorities is None and not form.is_function)
        or form.missing_attributes()
        or form.channels_first()
    }
    used = doubted and doubted & set().union(*map(structure.order.forms_in, structure.placed_scopes))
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
    channels_first = {form for form in used if form.channels_first()}
    on_cpu = [
        row
        for scope in (structure.placed_scopes if channels_first else ())
        for row, device in run.assignment.devices_of(scope, channels_first)
        if target.by_preference[device].type == "CPU"
    ]
    if on_cpu:
        form = structure.order.forms[on_cpu[0]]
        more = f" and {len(on_cpu) - 1:,} more" if len(on_cpu) > 1 else ""
        yield (
            f"The {location_of(structure.table, on_cpu[0])} ({form.name}){more} would run on a CPU with the "
            f"channels first ({form.channels_first()}). Only builds of TensorFlow with oneDNN can run that."
        )


def listed(names: Iterable[str]) -> str:
    distinct = sorted(set(names))
    more = f" and {len(distinct) - _LISTED:,} more" if len(distinct) > _LISTED else ""
    return ", ".join(map(shorten, distinct[:_LISTED])) + more
