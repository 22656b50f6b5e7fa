"""Record which attributes TensorFlow's CPU kernels refuse: `python -m tests.placer.record_cpu_limits`.

Each case is a small graph, which a session runs with oneDNN off and on. Its outcome is "runs", "fails", or
"wrong" if it runs and gives other numbers than XLA does. Default attributes are stripped, as exporters do.
"""

import base64
import itertools
import json
import lzma
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

RECORDING = Path(__file__).with_name("cpu_limits.jsonl.xz")
DTYPES = ("float32", "float16", "bfloat16", "float64")


def variations(op, attributes):
    found = ["plain"]
    if "dilations" in attributes:
        found += ["dilated", "uneven_strides" if "Depthwise" in op else "grouped"]
    if "padding" in attributes and b"EXPLICIT" in attributes["padding"].allowed_values.list.s:
        found.append("explicit")
    if "is_training" in attributes:
        found.append("training")
    if "Pool" in op:
        found += ["over_depth", "over_batch"]
    if op in ("MaxPoolGrad", "MaxPool3DGrad"):
        found.append("after_forward")
    return found


def cases(tf):
    """Every public op that has a data format or dilations and a CPU kernel, in each format and variation."""
    from tensorflow.python.framework import kernels, op_def_registry

    for op in sorted(dir(tf.raw_ops)):
        definition = op_def_registry.get(op)
        if not definition or "Quantized" in op or definition.HasField("deprecation"):
            continue
        attributes = {attribute.name: attribute for attribute in definition.attr}
        if "data_format" not in attributes:
            continue
        if all(it.device_type != "CPU" for it in kernels.get_registered_kernels_for_op(op).kernel):
            continue
        formats = [it.decode() for it in attributes["data_format"].allowed_values.list.s]
        formats = [it for it in formats if "VECT" not in it]
        yield from itertools.product([op], formats, variations(op, attributes), DTYPES)


def build(tf, op, data_format, variation, dtype):
    """Returns a function that runs the op, and the arrays that it takes."""
    from tensorflow.python.framework import op_def_registry

    definition, rank = op_def_registry.get(op), 3 if "3D" in op or "D" in data_format else 2

    def laid_out(batch, side, channels):
        is_first = data_format.startswith("NC") or "FIRST" in data_format
        return [batch, channels, *[side] * rank] if is_first else [batch, *[side] * rank, channels]

    window = {"over_depth": laid_out(1, 1, 2), "over_batch": laid_out(2, 1, 1)}.get(
        variation, laid_out(1, 2, 1)
    )
    image, strides = laid_out(2, 8, 4), window if "Pool" in op else laid_out(1, 1, 1)
    if variation == "uneven_strides":
        strides[2] = 2
    channels = [4, 1] if "Depthwise" in op else [2 if variation == "grouped" else 4, 4]
    weights, pads = [*[3] * rank, *channels], laid_out(0, int(variation == "explicit"), 0)
    span = window if "Pool" in op else laid_out(1, 5 if variation == "dilated" else 3, 1)
    output = image
    if "Pool" in op or "Conv" in op:
        sizes = zip(image, pads, span, strides, strict=True)
        output = [(size + 2 * pad - width) // stride + 1 for size, pad, width, stride in sizes]
    settings = {
        "data_format": data_format,
        "ksize": window,
        "strides": strides,
        "block_size": 2,
        "is_training": variation == "training",
        "padding": "EXPLICIT" if any(pads) else "VALID",
        "explicit_paddings": [pad for pad in pads for _ in "lr"] if any(pads) else [],
        "dilations": laid_out(1, 2 if variation == "dilated" else 1, 1),
        "groups": 2 if variation == "grouped" else 1,
        "input_sizes": image,
        "orig_input_shape": image,
        "filter_sizes": weights,
    }
    fixed = {
        it.name: settings[it.name] for it in [*definition.attr, *definition.input_arg] if it.name in settings
    }
    shapes = dict.fromkeys(["input", "value", "x", "orig_input", "y_backprop"], image)
    shapes |= {"filter": weights, "orig_output": output, "out_backprop": output}
    shapes["grad"] = image if "GradGrad" in op else output
    rng, fed = np.random.default_rng(0), {}
    for argument in definition.input_arg:
        if argument.name not in fixed:
            kind = tf.as_dtype("float32" if argument.type or argument.type_attr == "U" else dtype)
            shape = shapes.get(argument.name, [4])
            values = 1 + rng.permutation(np.prod(shape)).reshape(shape) / np.prod(shape)
            fed[argument.name] = values.astype(kind.as_numpy_dtype)
    if "orig_output" in fed and not any(pads):  # some gradients search their input for the true maximum
        split = fed["orig_input"].reshape(
            [size for pair in zip(output, window, strict=True) for size in pair]
        )
        fed["orig_output"] = split.max(axis=tuple(range(1, split.ndim, 2)))

    def run(*inputs):
        given = dict(zip(fed, map(tf.identity, inputs), strict=True))  # Grappler skips a very small graph
        if variation == "after_forward":
            given["orig_output"] = getattr(tf.raw_ops, op.removesuffix("Grad"))(
                input=given["orig_input"], **fixed
            )
        return tf.identity(tf.nest.flatten(getattr(tf.raw_ops, op)(**given, **fixed))[0], name="out")

    return run, list(fed.values())


def attempt(tf, case, send):
    """Sends the graph, and then the outcome. A case whose graph cannot be built sends None for both."""
    from tensorflow.python.framework.meta_graph import strip_graph_default_valued_attrs

    try:
        run, values = build(tf, *case)
        with tf.Graph().as_default() as graph:
            inputs = [tf.compat.v1.placeholder(it.dtype, it.shape) for it in values]
            out = run(*inputs)
    except (TypeError, ValueError):
        send(None), send(None)
        return
    meta = tf.compat.v1.MetaGraphDef(graph_def=graph.as_graph_def())
    strip_graph_default_valued_attrs(meta)
    send(base64.b64encode(meta.graph_def.SerializeToString(deterministic=True)).decode())
    try:
        with tf.compat.v1.Session(graph=graph) as session:
            result = session.run(out, dict(zip(inputs, values, strict=True)))
    except tf.errors.OpError:
        send("fails")
        return
    send("wrong" if case[2] == "over_depth" and differs_from_xla(tf, run, values, result) else "runs")


def differs_from_xla(tf, run, values, result):
    try:
        expected = tf.function(run, autograph=False, jit_compile=True)(*values).numpy()
    except tf.errors.OpError:
        return False
    return result.shape != expected.shape or not np.allclose(
        result.astype(float), expected.astype(float), 0.05
    )


def work(tf, pending, pipe):
    for case in pending:
        attempt(tf, case, pipe.send)


def record_in_this_process():
    """Prints each case with its graph and outcome. If a kernel ends its worker, the next worker goes on."""
    import tensorflow as tf

    all_cases, answers = list(cases(tf)), []
    while len(answers) < 2 * len(all_cases):
        ours, theirs = multiprocessing.Pipe(duplex=False)
        pending = all_cases[len(answers) // 2 :]
        worker = multiprocessing.get_context("fork").Process(target=work, args=(tf, pending, theirs))
        worker.start()
        theirs.close()
        try:
            while len(answers) < 2 * len(all_cases):
                answers.append(ours.recv())
        except EOFError:
            answers.append("fails")
        worker.join()
    print(json.dumps(list(zip(all_cases, answers[::2], answers[1::2], strict=True))))


def main():
    command = [sys.executable, "-m", __spec__.name, "--child"]
    off, on = (
        json.loads(subprocess.check_output(command, env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": it}))
        for it in "01"
    )
    with lzma.open(RECORDING, "wt") as file:
        for (case, graph, without), (_, _, with_onednn) in zip(off, on, strict=True):
            if graph:
                print(
                    json.dumps({"case": case, "graph": graph, "off": without, "on": with_onednn}), file=file
                )


if __name__ == "__main__":
    record_in_this_process() if "--child" in sys.argv else main()
