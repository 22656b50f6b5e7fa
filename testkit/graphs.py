"""Made-up graphs of any size, written without TensorFlow."""

import functools
import random
from collections.abc import Iterator, Sequence
from typing import Any

from testkit import inputs
from testkit.wire import attribute, field, node, varint


def _node_name(number: int) -> str:
    return f"tower/layer_{number:07}/add"


@functools.lru_cache(maxsize=4)
def binary(nodes: int, names: int = 256) -> bytes:
    """A GraphDef of about 135 bytes a node. Half of its device `names` are in the legacy form."""
    devices = [field(4, name) for name in inputs.distinct(names)]
    op, dtype = field(2, "AddV2"), field(5, field(1, "T") + field(2, b"\x30\x01"))
    labels = [_node_name(number) for number in range(nodes + 2)]
    return b"".join(
        field(
            1,
            field(1, labels[n + 2])
            + op
            + field(3, labels[n + 1])
            + field(3, labels[n])
            + devices[n * 7 % names]
            + dtype,
        )
        for n in range(nodes)
    )


def network(nodes: int, devices: Sequence[str]) -> bytes:
    """Layers of ten nodes, with the ops and attributes that TensorFlow writes for a convolution."""

    def numbers(*values: int) -> bytes:
        return field(1, field(3, b"".join(map(varint, values))))

    def shape(*sizes: int) -> bytes:
        return b"".join(field(2, b"\x08" + varint(size)) for size in sizes)

    dtype, of_floats = attribute("dtype", b"\x30\x01"), attribute("T", b"\x30\x01")
    images = attribute("_output_shapes", field(1, field(7, shape(32, 56, 56, 64))))
    weights = attribute("_output_shapes", field(1, field(7, shape(3, 3, 64, 64))))
    layout = attribute("data_format", field(2, "NHWC"))
    zeros = attribute("value", field(8, b"\x08\x01", field(2, shape(3, 3, 64, 64)), field(5, bytes(4))))
    convolution = [
        attribute("strides", numbers(1, 1, 1, 1)),
        attribute("dilations", numbers(1, 1, 1, 1)),
        attribute("explicit_paddings", field(1)),
        attribute("padding", field(2, "SAME")),
        attribute("use_cudnn_on_gpu", b"\x28\x01"),
    ]

    def layer(number: int) -> Iterator[bytes]:
        scope, before = f"network/block_{number}/", f"network/block_{number - 1}/Relu" if number else "images"
        beside = attribute("_class", field(1, field(2, f"loc:@{scope}kernel")))
        variable = [attribute("shape", field(7, shape(3, 3, 64, 64))), attribute("container", field(2))]
        rows: list[tuple[Any, ...]] = [
            ("zeros", "Const", [], dtype, zeros, weights, beside),
            (
                "kernel",
                "VarHandleOp",
                [],
                dtype,
                *variable,
                attribute("shared_name", field(2, scope)),
                beside,
            ),
            ("Assign", "AssignVariableOp", ["kernel", "zeros"], dtype),
            ("IsInitialized", "VarIsInitializedOp", ["kernel"]),
            ("Read", "ReadVariableOp", ["kernel"], dtype, weights),
            ("Conv2D", "Conv2D", [None, "Read"], of_floats, layout, images, *convolution),
            ("bias", "Const", [], dtype, attribute("value", field(8, b"\x08\x01", field(2, shape(64))))),
            ("BiasAdd", "BiasAdd", ["Conv2D", "bias"], of_floats, layout, images),
            ("add", "AddV2", ["BiasAdd", None], of_floats, images),
            ("Relu", "Relu", ["add"], of_floats, images),
        ]
        for name, op, sources, *attributes in rows:
            edges = [field(3, scope + source if source else before) for source in sources]
            device = field(4, devices[number * 7 % len(devices)])
            yield field(1, field(1, scope + name), field(2, op), *edges, device, *attributes)

    first = node("images", "", dtype, images, op="Placeholder")
    return first + b"".join(part for number in range(nodes // 10) for part in layer(number))


def frozen_nodes() -> Iterator[bytes]:
    """The 2,750 nodes of a frozen graph of 1 GB. Every other one is a constant with weights."""
    weights = attribute("value", field(8, b"\x08\x01", field(4, random.Random(0).randbytes(728_000))))
    for layer in range(1375):
        device = f"/device:GPU:{layer % 8}"
        yield node(f"layer_{layer}/kernel", device, weights, op="Const")
        inputs = field(3, f"layer_{layer - 1}/MatMul") * bool(layer) + field(3, f"layer_{layer}/kernel") * (
            2 - bool(layer)
        )
        yield node(f"layer_{layer}/MatMul", device, inputs, attribute("T", b"\x30\x01"), op="MatMul")


def meta_graph(nodes: int) -> bytes:
    return field(1, field(5, "1.15.0")) + field(2, binary(nodes))


def text(nodes: int) -> bytes:
    """The same graph as protobuf prints it."""
    return "".join(
        f'node {{\n  name: "{_node_name(n + 2)}"\n  op: "AddV2"\n  input: "{_node_name(n + 1)}"\n'
        f'  input: "{_node_name(n)}"\n  device: "{inputs.name(n * 7 % 256)}"\n'
        '  attr {\n    key: "T"\n    value {\n      type: DT_FLOAT\n    }\n  }\n}\n'
        for n in range(nodes)
    ).encode()


def colocation_chain(nodes: int) -> bytes:
    """Each node is colocated with the next, and the last with itself. The two ends ask for different CPUs."""

    def link(number: int) -> bytes:
        device = {0: "/device:CPU:0", nodes - 1: "/device:CPU:1"}.get(number, "/job:localhost")
        following = _node_name(min(number + 1, nodes - 1))
        group = field(1, "_class") + field(2, field(1, field(2, f"loc:@{following}")))
        return field(1, field(1, _node_name(number)) + field(2, "NoOp") + field(4, device) + field(5, group))

    return b"".join(map(link, range(nodes)))
