"""Made-up models with the mix of nodes that real ones have.

`graph` follows the TF1 training graph in a real ResNet's checkpoint.
That graph has 236 bytes a node, and names of 43 characters. A node has 1.5 inputs and 3.7 attributes. Of its
nodes, 59% are colocated, 31% are constants, 13% assign a variable, and 12% compute gradients.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence

from testkit.wire import attribute, field, node, saved_model, varint

BYTES_PER_NODE = 236
_FLOAT, _INT32, _STRING = 1, 3, 7
_RARE_OPS = """
    Abs Acos Asin Atan Ceil Cos Cosh Elu Erf Exp Expm1 Floor Log Log1p Neg Reciprocal Relu6 Rint Round Selu
    Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square StopGradient Tan Tanh Snapshot OnesLike Erfc Lgamma
""".split()  # noqa: SIM905
"""A real graph has dozens of ops that occur only here and there."""

Shape = tuple[int, ...]


def graph(nodes: int, devices: Sequence[str]) -> bytes:
    """Returns a GraphDef of about so many nodes. Its blocks take turns on the `devices`."""
    start = _Block(0, devices[0])
    start.add("images", "Placeholder", [], [(32, 56, 56, 64)], dtype=_type(_FLOAT))
    for name, dtype in (("learning_rate", _FLOAT), ("save/Const", _STRING)):
        start.constant(name, (), dtype)
    parts, count, features = start.nodes, 0, "images"
    for number in itertools.count():
        if count >= nodes:
            break
        block = _Block(number, devices[number % len(devices)])
        features = block.build(features)
        parts += block.nodes
        count += len(block.nodes)
    return b"".join(parts) + field(4, b"\x08\x18")  # the producer's version


def _type(dtype: int) -> bytes:
    return bytes([0x30, dtype])


def _dimensions(shape: Shape) -> bytes:
    return b"".join(field(2, b"\x08" + varint(size)) for size in shape)


@functools.cache
def _output_shapes(*shapes: Shape) -> bytes:
    return attribute("_output_shapes", field(1, *(field(7, _dimensions(shape)) for shape in shapes)))


_TRUE, _FALSE, _FLOATS = b"\x28\x01", b"\x28\x00", _type(_FLOAT)
_LAYOUT = {"T": _FLOATS, "data_format": field(2, "NHWC")}
_CONVOLUTION = _LAYOUT | {
    "strides": field(1, field(3, bytes([1] * 4))),
    "padding": field(2, "SAME"),
    "use_cudnn_on_gpu": _TRUE,
}
_NORM = _LAYOUT | {"epsilon": b"\x25\x17\xb7\xd1\x38", "is_training": _TRUE}


class _Block:
    """One convolution with its batch norm, gradients, optimizer and saver."""

    def __init__(self, number: int, device: str) -> None:
        self.nodes: list[bytes] = []
        self._number, self._device = number, device
        self._scope = f"tower/stage_{number // 8}/unit_{number % 8}/conv"
        channels = 16 * (1 + number % 36)
        self._kernel, self._vector, self._images = (
            (3, 3, channels, channels),
            (channels,),
            (32, 56, 56, channels),
        )

    def add(
        self,
        name: str,
        op: str,
        inputs: list[str],
        shapes: list[Shape],
        beside: str = "",
        /,
        **attributes: bytes,
    ) -> str:
        parts = [
            field(1, name),
            field(2, op),
            *(field(3, source) for source in inputs),
            field(4, self._device),
        ]
        parts += [attribute(key, value) for key, value in attributes.items()]
        if beside:
            parts.append(attribute("_class", field(1, field(2, f"loc:@{beside}"))))
        self.nodes.append(field(1, *parts, _output_shapes(*shapes) if shapes else b""))
        return name

    def constant(self, name: str, shape: Shape, dtype: int = _FLOAT, beside: str = "", text: str = "") -> str:
        content = {_FLOAT: field(5, bytes(4)), _INT32: field(7, b"\x01"), _STRING: field(8, text)}[dtype]
        value = field(8, bytes([0x08, dtype]), field(2, _dimensions(shape)), content)
        return self.add(name, "Const", [], [shape], beside, dtype=_type(dtype), value=value)

    def _math(self, name: str, op: str, inputs: list[str], shape: Shape, beside: str = "") -> str:
        return self.add(name, op, inputs, [shape], beside, T=_FLOATS)

    def _variable(self, name: str, shape: Shape, initial: str = "") -> str:
        """Add a variable with its initializer and its part of the saver. Returns the node that reads it."""
        initial = initial or self.constant(f"{name}/Initializer/zeros", shape, beside=name)
        unnamed = {"container": field(2), "shared_name": field(2)}
        self.add(
            name,
            "VariableV2",
            [],
            [shape],
            name,
            dtype=_FLOATS,
            shape=field(7, _dimensions(shape)),
            **unnamed,
        )
        restore = f"save/RestoreV2_{self._number}_{len(self.nodes)}"
        names = self.constant(f"{restore}/tensor_names", (1,), _STRING, text=name)
        slices = self.constant(f"{restore}/shape_and_slices", (1,), _STRING)
        self.add(
            restore,
            "RestoreV2",
            ["save/Const", names, slices],
            [()],
            dtypes=field(1, field(6, bytes([_FLOAT]))),
        )
        for assign, value in ((f"{name}/Assign", initial), (restore.replace("RestoreV2", "Assign"), restore)):
            self.add(
                assign,
                "Assign",
                [name, value],
                [shape],
                name,
                T=_FLOATS,
                use_locking=_TRUE,
                validate_shape=_TRUE,
            )
        return self._math(f"{name}/read", "Identity", [name], shape, name)

    def _random_kernel(self, name: str) -> str:
        start = f"{name}/Initializer/truncated_normal"
        shape = self.constant(f"{start}/shape", (4,), _INT32, name)
        mean, deviation = (self.constant(f"{start}/{part}", (), beside=name) for part in ("mean", "stddev"))
        drawn = self.add(
            f"{start}/TruncatedNormal",
            "TruncatedNormal",
            [shape],
            [self._kernel],
            name,
            dtype=_FLOATS,
            T=_type(_INT32),
        )
        scaled = self._math(f"{start}/mul", "Mul", [drawn, deviation], self._kernel, name)
        return self._variable(
            name, self._kernel, self._math(start, "Add", [scaled, mean], self._kernel, name)
        )

    def build(self, features: str) -> str:
        """Add all the block's nodes, and return its output."""
        scope, vector, images = self._scope, self._vector, self._images
        kernel = self._random_kernel(f"{scope}/kernel")
        gamma, beta, mean, variance = (
            self._variable(f"{scope}/bn/{name}", vector)
            for name in ("gamma", "beta", "moving_mean", "moving_variance")
        )
        convolved = self.add(f"{scope}/Conv2D", "Conv2D", [features, kernel], [images], **_CONVOLUTION)
        empty = [self.constant(f"{scope}/bn/Const_{at}", (0,)) for at in range(2)]
        norm = self.add(
            f"{scope}/bn/FusedBatchNorm",
            "FusedBatchNorm",
            [convolved, gamma, beta, *empty],
            [images, *[vector] * 4],
            **_NORM,
        )
        output = self._math(f"{scope}/Relu", "Relu", [norm], images)
        for port, average in enumerate((mean, variance), 1):
            self._update_average(average, f"{norm}:{port}")
        self._evaluate(features, kernel, [gamma, beta, mean, variance])
        gradients = self._gradients(features, kernel, convolved, gamma, norm, output)
        for read, shape, gradient in zip(
            (kernel, gamma, beta), (self._kernel, vector, vector), gradients, strict=True
        ):
            name = read.removesuffix("/read")
            self._variable(f"{name}/Momentum", shape)
            inputs = [name, f"{name}/Momentum", "learning_rate", gradient, "learning_rate"]
            self.add(
                f"Momentum/update_{name}/ApplyMomentum",
                "ApplyMomentum",
                inputs,
                [shape],
                name,
                T=_FLOATS,
                use_locking=_FALSE,
                use_nesterov=_FALSE,
            )
        return output

    def _update_average(self, read: str, value: str) -> None:
        name, vector = read.removesuffix("/read"), self._vector
        decay = self.constant(f"{name}/AssignMovingAvg/decay", (), beside=name)
        gap = self._math(f"{name}/AssignMovingAvg/sub", "Sub", [read, value], vector, name)
        step = self._math(f"{name}/AssignMovingAvg/mul", "Mul", [gap, decay], vector, name)
        self.add(
            f"{name}/AssignMovingAvg",
            "AssignSub",
            [name, step],
            [vector],
            name,
            T=_FLOATS,
            use_locking=_FALSE,
        )

    def _evaluate(self, features: str, kernel: str, statistics: list[str]) -> None:
        """Add the tower that evaluates the model, whose batch norm is written out."""
        scope, images = f"eval/{self._scope}", self._images
        value = self.add(f"{scope}/Conv2D", "Conv2D", [features, kernel], [images], **_CONVOLUTION)
        for at, (source, op) in enumerate(zip(statistics, ("Mul", "Add", "Sub", "Mul"), strict=True)):
            shape = self.constant(f"{scope}/bn/Reshape_{at}/shape", (4,), _INT32)
            wide = self.add(
                f"{scope}/bn/Reshape_{at}",
                "Reshape",
                [source, shape],
                [(1, 1, 1, *self._vector)],
                T=_FLOATS,
                Tshape=_type(_INT32),
            )
            value = self._math(f"{scope}/bn/{op.lower()}_{at}", op, [value, wide], images)
        rare = _RARE_OPS[self._number % len(_RARE_OPS)]
        self._math(f"{scope}/{rare}", rare, [self._math(f"{scope}/Relu", "Relu", [value], images)], images)

    def _gradients(
        self, features: str, kernel: str, convolved: str, gamma: str, norm: str, output: str
    ) -> Iterator[str]:
        """Yields the gradients of the kernel, of gamma and of beta."""
        scope, vector, images = f"gradients/{self._scope}", self._vector, self._images
        incoming = self._math(f"{scope}/Relu_grad/ReluGrad", "ReluGrad", [output, output], images)
        for port in range(1, 5):
            self._math(f"{scope}/bn/zeros_like_{port}", "ZerosLike", [f"{norm}:{port}"], vector, norm)
        inputs = [incoming, convolved, gamma, f"{norm}:3", f"{norm}:4"]
        of_norm = self.add(
            f"{scope}/bn/FusedBatchNorm_grad/FusedBatchNormGrad",
            "FusedBatchNormGrad",
            inputs,
            [images, *[vector] * 4],
            **_NORM,
        )
        scope += "/Conv2D_grad"
        shapes = self.add(
            f"{scope}/ShapeN",
            "ShapeN",
            [features, kernel],
            [(4,), (4,)],
            T=_FLOATS,
            N=b"\x18\x02",
            out_type=_type(_INT32),
        )
        of_input = self.add(
            f"{scope}/Conv2DBackpropInput",
            "Conv2DBackpropInput",
            [shapes, kernel, of_norm],
            [images],
            **_CONVOLUTION,
        )
        of_kernel = self.add(
            f"{scope}/Conv2DBackpropFilter",
            "Conv2DBackpropFilter",
            [features, f"{shapes}:1", of_norm],
            [self._kernel],
            **_CONVOLUTION,
        )
        done = self.add(
            f"{scope}/tuple/group_deps", "NoOp", [f"^{of_input}", f"^{of_kernel}", f"^{of_norm}"], []
        )
        for at, gradient in enumerate((of_kernel, f"{of_norm}:1", f"{of_norm}:2")):
            shape = vector if at else self._kernel
            yield self._math(
                f"{scope}/tuple/control_dependency_{at}",
                "Identity",
                [gradient, f"^{done}"],
                shape,
                gradient.partition(":")[0],
            )


def saved_functions(size: int) -> bytes:
    """Returns a TF2 SavedModel of about `size` bytes, as Keras exports one: most of it is small functions.

    The signature calls a function for each layer. Four more traces of each layer are saved and never called.
    """
    count, shapes = max(1, size // 12_700), _output_shapes((32, 64))
    of_floats, list_of_one = attribute("T", _FLOATS), field(1, field(6, bytes([_FLOAT])))

    def function(name: str, ops: list[tuple[str, bytes]]) -> bytes:
        tensor, nodes = "x", []
        for at, (op, attributes) in enumerate(ops):
            label = f"{name.removeprefix('__inference_')}/{op}_{at}"
            nodes.append(node(label, "/device:CPU:0", field(3, tensor), attributes, shapes, op=op, number=3))
            tensor = f"{label}:{'output' if op == 'PartitionedCall' else 'y'}:0"
        sides = (field(side, field(1, label), bytes([0x18, _FLOAT])) for side, label in ((2, "x"), (3, "y")))
        return field(1, field(1, field(1, name), *sides), *nodes, field(4, field(1, "y"), field(2, tensor)))

    def calling(name: str) -> bytes:
        return (
            attribute("f", field(10, field(1, name)))
            + attribute("Tin", list_of_one)
            + attribute("Tout", list_of_one)
        )

    layer = [(op, of_floats) for op in ("Square", "Neg", "Exp", "Log1p", "Sqrt", "Tanh") * 3]
    names = [f"__inference_dense_{at}_layer_call_fn_{trace}" for at in range(count) for trace in range(5)]
    library = [function(name, layer) for name in names]
    library.append(function("__inference_model", [("PartitionedCall", calling(name)) for name in names[::5]]))
    top = node("x", "", attribute("dtype", _FLOATS), op="Placeholder")
    top += node("y", "", field(3, "x"), calling("__inference_model"), op="PartitionedCall")
    tensors = (
        field(side, field(1, name), field(2, field(1, f"{name}:0"))) for side, name in ((1, "x"), (2, "y"))
    )
    return saved_model(top + field(2, *library), field(5, field(1, "serving_default"), field(2, *tensors)))
