"""Small graphs that reach each rule of the placer. Each is written in both formats from one description."""

from typing import Any

from testkit.wire import field, varint

Message = dict[str, Any]
"""By field name. A list stands for a repeated field."""

_FLOAT, _INT32, _STRING, _RESOURCE, _VARIANT = 1, 3, 7, 20, 21
_PRODUCT, _TENSOR, _ARRAY, _TEXT, _DATASET = 3, 1000, 1001, 214, 10102

# A name that has another number in some message is listed again, after the field that holds that message.
_NUMBERS = {
    "saved_model_schema_version": 1,
    "meta_graphs": 2,
    "meta_info_def": 1,
    "graph_def": 2,
    "tags": 4,
    "stripped_op_list": 2,
    "stripped_op_list.op": 1,
    "object_graph_def": 7,
    "concrete_functions": 2,
    "signature_def": 5,
    "outputs": 2,
    "control_ret": 6,
    "node": 1,
    "name": 1,
    "op": 2,
    "input": 3,
    "device": 4,
    "attr": 5,
    "experimental_type": 7,
    "type_id": 1,
    "args": 2,
    "key": 1,
    "value": 2,
    "list": 1,
    "s": 2,
    "i": 3,
    "b": 5,
    "type": 6,
    "func": 10,
    "list.func": 9,
    "library": 2,
    "function": 1,
    "signature": 1,
    "node_def": 3,
    "ret": 4,
    "input_arg": 2,
    "output_arg": 3,
    "input_arg.type": 3,
    "output_arg.type": 3,
    "type_attr": 4,
    "number_attr": 5,
    "type_list_attr": 6,
    "is_ref": 16,
    "op.attr": 4,
    "default_value": 3,
}


def _fields(message: Message) -> list[tuple[str, Any]]:
    return [
        (name, value)
        for name, values in message.items()
        for value in (values if isinstance(values, list) else [values])
    ]


def _binary(message: Message, holder: str = "") -> bytes:
    def encoded(name: str, value: Message | str | int) -> bytes:
        number = _NUMBERS.get(f"{holder}.{name}", _NUMBERS[name])
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        return field(number, value if isinstance(value, str) else _binary(value, name))

    return b"".join(encoded(name, value) for name, value in _fields(message))


def _text(message: Message) -> str:
    return " ".join(
        f"{name}{{{_text(value)}}}" if isinstance(value, dict) else f"{name}:{value!r}"
        for name, value in _fields(message)
    )


def _node(name: str, op: str, inputs: str = "", device: str = "", **attributes: Message | int) -> Message:
    """A plain number among the attributes is a dtype."""
    entries = [
        {"key": key, "value": {"type": value} if isinstance(value, int) else value}
        for key, value in attributes.items()
    ]
    return {"name": name, "op": op, "input": inputs.split(), "device": device or [], "attr": entries}


def _beside(*names: str) -> Message:
    return {"list": {"s": [f"loc:@{name}" for name in names]}}


def _typed(node: Message, container: int) -> Message:
    strings = {"type_id": _TENSOR, "args": {"type_id": _TEXT}}
    return node | {
        "experimental_type": {"type_id": _PRODUCT, "args": {"type_id": container, "args": strings}}
    }


def _function(name: str, result: str, *nodes: Message) -> Message:
    """It takes a resource `x`, and returns one."""
    signature = {
        "name": name,
        "input_arg": {"name": "x", "type": _RESOURCE},
        "output_arg": {"name": "y", "type": _RESOURCE},
    }
    return {"signature": signature, "node_def": list(nodes), "ret": {"key": "y", "value": result}}


def _call(name: str, function: str, inputs: str, **attributes: Message) -> Message:
    resource, callee = {"list": {"type": _RESOURCE}}, {"func": {"name": function}}
    return _node(
        name, "StatefulPartitionedCall", inputs, "", Tin=resource, Tout=resource, f=callee, **attributes
    )


_HANDLE = _node("v", "VarHandleOp", "", "/cpu:1", dtype=_FLOAT)
_RESOURCES = [
    _HANDLE,
    _node("w", "VarHandleOp", "", "/gpu:0", dtype=_FLOAT),
    _node("r", "ReadVariableOp", "v", "/cpu:0", dtype=_FLOAT),
    _node("step", "ResourceApplyAdagrad", "v w r r", T=_FLOAT),
    _node("old", "VariableV2", "", "/job:ps", dtype=_FLOAT),
    _node("set", "Assign", "old r ^step", "/job:w", T=_FLOAT),
]
_CLASSES = [
    _node("a", "Const", "", "/gpu:0", dtype=_FLOAT),
    _node("b", "AsString", "a", T=_FLOAT, _class=_beside("a", "c")),
    _node("c", "Shape", "a", "/device:CPU:*", T=_FLOAT, _class=_beside("c")),
    _node("d", "MaxPool", "a:0", T=_FLOAT, data_format={"s": "NCHW"}),
]
_REFUSED = [
    _node("a", "NcclBroadcast", "b", "cuda:0", T=_FLOAT, _class=_beside("z")),
    _node("b", "AddN", "a z:1", "/device:COMPOSITE:0", T=_FLOAT, N={"i": 2}, _kernel={"s": "host"}),
    _node("c", "TPUOrdinalSelector"),
]
_LOOP_OVER_A_LIST = [
    _node("n", "Const", dtype=_INT32),
    _typed(_node("l", "TensorListReserve", "n n", element_dtype=_STRING, shape_type=_INT32), _ARRAY),
    _node("e", "Enter", "l", T=_VARIANT),
    _node("m", "Merge", "e i", T=_VARIANT, N={"i": 2}),
    _node("s", "Switch", "m n", "/gpu:0", T=_VARIANT),
    _node("p", "TensorListPushBack", "s:1 n", element_dtype=_STRING),
    _node("i", "NextIteration", "p", T=_VARIANT),
    _node("x", "Exit", "s", T=_VARIANT),
]
_DATASETS = [
    _node("n", "Placeholder", dtype=_INT32),
    _typed(_node("d", "RangeDataset", "n n n"), _DATASET),
    _typed(_node("i", "Identity", "d", "/gpu:0", T=_VARIANT), _DATASET),
    _node("t", "IteratorV2", "", "/job:w"),
    _node("m", "MakeIterator", "i t"),
]
_CALLS = {
    "node": [
        _HANDLE,
        _call("c", "f", "v"),
        _node("d", "g", "c"),
        _node("r", "ReadVariableOp", "c", "/cpu:0", dtype=_FLOAT),
    ],
    "library": {
        "function": [
            _function("f", "c:output:0", _call("c", "g", "x")),
            _function("g", "i:output:0", _node("i", "Identity", "x", "/gpu:0", T=_RESOURCE)),
        ]
    },
}
_RECURSION_AND_XLA = {
    "node": [
        _HANDLE,
        _call("c", "f", "v"),
        _call("j", "g", "v", _XlaMustCompile={"b": 1}),
        _node("k", "Case", "v", branches={"list": {"func": [{"name": "f"}, {"name": "h"}]}}),
    ],
    "library": {"function": [_function("f", "c:output:0", _call("c", "f", "x")), _function("g", "x")]},
}
_CUSTOM_OP = {
    "name": "Mine",
    "input_arg": [{"type_attr": "T", "number_attr": "N"}, {"type_list_attr": "L"}],
    "output_arg": {"type": _FLOAT, "is_ref": 1},
    "attr": {"name": "T", "default_value": {"type": _RESOURCE}},
}
_META_GRAPH = {
    "meta_info_def": {"stripped_op_list": {"op": _CUSTOM_OP}, "tags": "serve"},
    "graph_def": {
        "node": [_HANDLE, _node("m", "Mine", "v v", "/cpu:1", N={"i": 2}), _node("u", "Unknown", "m")],
        "library": {"function": _function("f", "x", _node("r", "CudnnRNN", "x", T=_FLOAT))},
    },
    "object_graph_def": {"concrete_functions": {"key": "f"}},
}
_G: Message = {"func": {"name": "g"}}
_LOWERED: dict[str, Any] = {"_lower_using_switch_merge": {"b": 1}}
_SIGNATURE_WITH_CONTROL_FLOW = {
    "graph_def": {
        "node": [_HANDLE, _node("n", "Const", dtype=_INT32), _call("c", "f", "v")],
        "library": {
            "function": [
                _function(
                    "f",
                    "w:output:0",
                    _node("i", "If", "x x", "/gpu:0", then_branch=_G, else_branch=_G, **_LOWERED),
                    _node("k", "Case", "x i:output:0", branches={"list": _G}, **_LOWERED),
                    _node("w", "While", "k:output:0", "/job:w", cond=_G, body=_G, **_LOWERED),
                    _node("u", "While", "x", cond=_G, body=_G),
                    _node("d", "MapDataset", "x x", f=_G),
                )
                | {"control_ret": {"key": "u", "value": "u"}},
                _function("g", "x", _node("r", "ReadVariableOp", "x", "/job:ps", dtype=_FLOAT)),
            ]
        },
    },
    "signature_def": {"key": "serve", "value": {"outputs": {"key": "y", "value": {"name": "c:0"}}}},
}
_MODELS: list[Message] = [
    *({"node": nodes} for nodes in (_RESOURCES, _CLASSES, _REFUSED, _LOOP_OVER_A_LIST, _DATASETS)),
    _CALLS,
    _RECURSION_AND_XLA,
    _META_GRAPH,
    {"saved_model_schema_version": 1, "meta_graphs": _META_GRAPH},
    {"saved_model_schema_version": 1, "meta_graphs": _SIGNATURE_WITH_CONTROL_FLOW},
]

SEEDS = [data for model in _MODELS for data in (_binary(model), _text(model).encode())]
