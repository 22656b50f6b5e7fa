"""Exports models and really runs them, on three CPUs: `python -m tests.placer.real_runs FOLDER`.

Writes FOLDER/outcomes.json. For each model, each loader and each way of changing the model, that has what
`check` says and what the model computes, which is null if TensorFlow fails.
"""

import json
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from devspec import graph

CPUS = ["/cpu:0", "/cpu:1", "/cpu:2"]
INPUT = np.arange(1, 9, dtype="float32").reshape(1, 8) / 8


def export_keras(folder, *layers):
    model = keras.Sequential([keras.Input([8]), *layers])
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda x: model(x), [tf.TensorSpec([1, 8], name="x")])
    archive.write_out(str(folder), verbose=False)


def export_function(folder, function, *tracked, **options):
    module = tf.Module()
    module.tracked = list(tracked)
    module.serve = tf.function(function, input_signature=[tf.TensorSpec([1, 8], name="x")], autograph=False)
    tf.saved_model.save(module, str(folder), module.serve, tf.saved_model.SaveOptions(**options))


def dense(folder):
    export_keras(folder, keras.layers.Dense(4, "relu"), keras.layers.Dense(2))


def convolution(folder):
    export_keras(folder, keras.layers.Reshape([2, 4, 1]), keras.layers.Conv2D(2, 2), keras.layers.Flatten())


def lstm(folder):
    export_keras(folder, keras.layers.Reshape([4, 2]), keras.layers.LSTM(2))


def look_up(folder):
    layer = keras.layers.StringLookup(vocabulary=["0.125000", "1.000000"])
    export_function(folder, lambda x: tf.cast(layer(tf.strings.as_string(x)), tf.float32), layer.lookup_table)


def compiled(folder):
    layer = keras.layers.Dense(2)
    layer.build([1, 8])
    inner = tf.function(lambda x: layer(x), jit_compile=True)
    export_function(folder, lambda x: inner(x), *(variable.value for variable in layer.variables))


def mirrored(folder):
    with tf.distribute.MirroredStrategy(CPUS[:2]).scope():
        dense(folder)


def third_cpu(folder):
    with tf.device(CPUS[2]):
        weights = tf.Variable(INPUT.T)

    def serve(x):
        with tf.device(CPUS[2]):
            return tf.tanh(x @ weights)

    export_function(folder, serve, weights, experimental_variable_policy="save_variable_devices")


def dataset(folder):
    def halve(row):
        with tf.device(CPUS[2]):
            return row / 2

    export_function(folder, lambda x: tf.data.Dataset.from_tensors(x).map(halve).get_single_element())


def in_session(folder):
    config = tf.compat.v1.ConfigProto(device_count={"CPU": len(CPUS)})
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def[
            "serving_default"
        ]
        (feed,), (fetch,) = signature.inputs.values(), signature.outputs.values()
        return session.run(fetch.name, {feed.name: INPUT})


def in_python(folder):
    loaded = tf.saved_model.load(str(folder))
    (result,) = loaded.signatures["serving_default"](x=tf.constant(INPUT)).values()
    return result.numpy()


def outcome(folder, loader):
    try:
        numbers = (in_session if loader == "session" else in_python)(folder).ravel().tolist()
    except tf.errors.OpError:
        numbers = None
    return {"problems": [it.message for it in graph.check(folder, CPUS, loader=loader)], "numbers": numbers}


def outcomes(folder, loader):
    """As exported, pinned, and with every node moved to what the machine lacks, before and after `fix`."""
    found = {"exported": folder, "pinned": Path(f"{folder}-{loader}-pinned")}
    # Python's loader makes variables on the first CPU, so `pin` takes a compiled call nowhere else.
    is_free = loader == "session" and folder.name != "compiled"
    graph.pin(folder, found["pinned"], "/cpu:1" if is_free else "/cpu:0")
    for name, lacking in ("job", "/job:gone"), ("index", "/cpu:7"):
        moved, mended = found[name], found[f"{name} mended"] = [
            Path(f"{folder}-{loader}-{name}{it}") for it in "12"
        ]
        graph.pin(folder, f"{moved}-start", "/cpu:0")
        graph.rewrite(f"{moved}-start", moved, graph.remap({"": lacking}))
        graph.fix(moved, mended, CPUS, loader=loader)
    return {name: outcome(path, loader) for name, path in found.items()}


EXPORTS = [dense, convolution, lstm, look_up, compiled, mirrored, third_cpu, dataset]


def main(root):
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * len(CPUS))
    found = {}
    for export in EXPORTS:
        export(root / export.__name__)
        found[export.__name__] = {it: outcomes(root / export.__name__, it) for it in ("session", "python")}
    (root / "outcomes.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
