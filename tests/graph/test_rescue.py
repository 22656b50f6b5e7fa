"""Models that real TensorFlow cannot run on this machine until `devspec clear` has mended them."""

import pytest

from devspec.cli import main


def test_pin_inside_a_function(tf, tmp_path):
    module = tf.Module()
    module.scale = tf.Variable(3.0)

    @tf.function(input_signature=[tf.TensorSpec([], tf.float32)])
    def call(x):
        scaled = x * module.scale
        with tf.device("/job:ps/task:0"):
            return scaled + 1

    module.call = call
    tf.saved_model.save(module, str(tmp_path / "pinned"))
    pinned = tf.saved_model.load(str(tmp_path / "pinned"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="job:ps"):
        pinned.call(2.0)
    assert main(["clear", str(tmp_path / "pinned"), "-o", str(tmp_path / "fixed")]) == 0
    fixed = tf.saved_model.load(str(tmp_path / "fixed"))
    assert fixed.call(2.0).numpy() == 7.0


def test_pinned_lookup_table(tf, tmp_path):
    module = tf.Module()
    module.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [4, 5]), -1)
    # Without a cluster, a table cannot be made on another job. This is what making it there records.
    module.table._resource_device = "/job:ps/replica:0/task:0/device:CPU:0"
    module.call = tf.function(module.table.lookup, input_signature=[tf.TensorSpec([None], tf.string)])
    tf.saved_model.save(module, str(tmp_path))
    with pytest.raises((tf.errors.InvalidArgumentError, FileNotFoundError), match="job:ps"):
        tf.saved_model.load(str(tmp_path)).call(["b", "z"])
    assert main(["clear", str(tmp_path), "--in-place"]) == 0
    fixed = tf.saved_model.load(str(tmp_path))
    assert fixed.call(["b", "z"]).numpy().tolist() == [5, -1]


def test_checkpoint_from_a_cluster(tf, tmp_path):
    v1, prefix = tf.compat.v1, str(tmp_path / "model")

    def build(setter):
        with tf.Graph().as_default() as built, v1.device(setter):
            tf.multiply(v1.get_variable("weights", initializer=[1.0, 2.0]), 10, name="out")
            return built, v1.train.Saver(), v1.global_variables_initializer()

    def run():
        with tf.Graph().as_default(), v1.Session() as session:
            v1.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix)
            return session.run("out:0").tolist()

    # The values come from a local twin, because saving under the setter would take a running cluster.
    local, saver, initializer = build(None)
    with v1.Session(graph=local) as session:
        session.run(initializer)
        saver.save(session, prefix, write_meta_graph=False)
    clustered, saver, _ = build(v1.train.replica_device_setter(ps_tasks=2))
    with clustered.as_default():
        saver.export_meta_graph(f"{prefix}.meta")
    with pytest.raises(tf.errors.InvalidArgumentError, match="Cannot assign a device"):
        run()
    assert main(["clear", f"{prefix}.meta", "--in-place"]) == 0
    assert run() == [10.0, 20.0]
