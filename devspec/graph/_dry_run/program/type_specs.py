"""Reads which registered `TypeSpec` classes a model names, as `nested_structure_coder` looks them up."""

import re
from collections.abc import Iterator

from devspec.graph._dry_run.program.messages import last
from devspec.graph._model.table import TOP_LEVEL, NodeTable
from devspec.graph._wire.parts import parse
from devspec.graph._wire.schema import Message
from devspec.graph._wire.walk import Role

_VALUE = Message("StructuredValue")
_SPEC = Message("TypeSpecProto", {"type_spec_class type_spec_class_name": Role.NO_ROLE, "type_state": _VALUE})
_VALUE.choose("type_spec_value", _SPEC)
_VALUE.choose("list_value.values tuple_value.values", _VALUE)
_VALUE.choose("dict_value.fields.value named_tuple_value.values.value", _VALUE)
_FUNCTION_SPEC = Message("FunctionSpec", {"fullargspec input_signature": _VALUE})
_TENSOR_INFO = Message("TensorInfo", {"composite_tensor.type_spec": _SPEC})
_OBJECT_PARTS = {
    "nodes": Message(
        "SavedObject", {"function.function_spec bare_concrete_function.function_spec": _FUNCTION_SPEC}
    ),
    "concrete_functions": Message(
        "SavedObjectGraph.ConcreteFunctionsEntry",
        {"value.canonicalized_input_signature value.output_signature": _VALUE},
    ),
}
_GRAPH_PARTS = {
    "signature_def": Message(
        "MetaGraphDef.SignatureDefEntry", {"value.inputs.value value.outputs.value": _TENSOR_INFO}
    )
}
_REGISTERED = (12, "12", "REGISTERED_TYPE_SPEC")
"""The `type_spec_class` of a registered spec, in a binary file and in a text."""
_SUSPECT = re.compile(rb"\x08\x0c[\x12\x1a]")
"""Matches a binary `type_spec_class: REGISTERED_TYPE_SPEC`, and the tag of the spec's state or name."""


def registered_type_specs(table: NodeTable, as_objects: bool, nested: bool = True) -> Iterator[str]:
    """Yields the name of each class that Python's loader must find in TensorFlow's registry of type specs.

    `as_objects` says whether the model is loaded as TF2 objects. An `ExtensionType` is left out, because the
    loader replaces one that it cannot find with an anonymous type. Without `nested`, so is a spec inside
    another.
    """
    pending = [
        parse(table.reader, body, message, f"an entry of {field}")
        for field, message in (_OBJECT_PARTS if as_objects else _GRAPH_PARTS).items()
        for body in table.parts.get((TOP_LEVEL, field), ())
        if _SUSPECT.search(body) or b"type_spec_class_name" in body
    ]
    for fields in pending:
        if nested or "type_state" not in fields:
            pending += [value for values in fields.values() for value in values if isinstance(value, dict)]
        if last(fields, "type_spec_class", 0) in _REGISTERED:
            yield last(fields, "type_spec_class_name", "")
