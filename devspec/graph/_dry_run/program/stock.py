"""What TensorFlow's own ops mean to the placer. That is the same in every model, so it is worked out once."""

import functools

from devspec.graph._dry_run.program.forms import Form, attributes_of
from devspec.graph._dry_run.program.kernels import OpDef, recorded_op
from devspec.graph._dry_run.program.messages import read_attributes
from devspec.graph._wire.walk import Reader

_REPLACED_EARLY = frozenset({"AccumulateNV2"})
"""The ops that need no kernel, because a Session turns them into other ops before it places the graph."""
_MOST_FORMS, _MOST_BYTES = 4096, 512
_forms: dict[tuple[object, ...], Form] = {}
"""The forms that models share. It is emptied when it is full."""


def op_named(name: str) -> OpDef | None:
    op = recorded_op(name)
    return op._replace(kernels=None) if op and name in _REPLACED_EARLY else op


@functools.cache
def wanted_attributes(name: str) -> list[str]:
    """Returns the attributes that a form of this op needs. `name` must be that of a stock op."""
    return attributes_of(name, op_named(name))


def required_attributes(name: str) -> tuple[str, ...]:
    op = recorded_op(name)
    return op.required if op else ()


def form_of(op: OpDef, reader: Reader, entries: list[bytes], most_inputs: int) -> Form:
    """Returns the form of a stock op whose attributes are these map entries of the reader's file."""
    key = op.name, type(reader), *entries
    if form := _forms.get(key):
        return form
    form = Form(op.name, op, read_attributes(reader, entries), most_inputs)
    # `most_inputs` caps the length of a list of tensors, so a form that has one holds for this graph alone.
    has_list = any(argument.repeats for argument in op.inputs + op.outputs)
    if not has_list and sum(map(len, entries)) <= _MOST_BYTES:
        _keep(key, form)
    return form


def made_form(name: str, op: OpDef | None, dtype: str, count: int) -> Form:
    """Returns the form of a node that TensorFlow itself adds, with `count` inputs of the type `dtype`."""
    key = name, op is None, dtype, count
    if form := _forms.get(key):
        return form
    types = {} if dtype.startswith("$") else dict.fromkeys(("T", "Tout", "dtype"), (dtype,))
    form = Form(name, op, {**types, "N": (str(count),)}, count)
    if len(dtype) + count <= _MOST_BYTES:
        _keep(key, form)
    return form


def _keep(key: tuple[object, ...], form: Form) -> None:
    if len(_forms) >= _MOST_FORMS:
        _forms.clear()
    _forms[key] = form
