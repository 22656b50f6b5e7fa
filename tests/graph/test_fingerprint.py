import os

import pytest

from devspec import graph
from tests.graph.helpers import NEW, OLD
from tests.support import posix_only

KEPT = b"\x18\x03\x20\x04\x28\x05\x32\x02\x08\x01"
FULL = b"\x08" + b"\xff" * 9 + b"\x01\x10\x02" + KEPT + b"\x3a\x02id"


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/saved_model.pb").write_bytes(OLD)
    (tmp_path / "model/fingerprint.pb").write_bytes(FULL)
    return tmp_path / "model"


@pytest.mark.parametrize("destination", ["model", "copy"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (FULL, KEPT),
        (FULL + b"\x45abcd\x49abcdefgh", KEPT + b"\x45abcd\x49abcdefgh"),
        *((data, data) for data in (b"", b"old", FULL[:-1], FULL[:5], b"\x0a\x01x", b"\x08\x01\x00\x00")),
    ],
)
def test_only_the_fields_of_the_old_bytes_go(model, tmp_path, destination, old, new):
    (model / "fingerprint.pb").write_bytes(old)
    assert graph.rewrite(model, tmp_path / destination, graph.clear()).warnings == []
    assert (tmp_path / destination / "fingerprint.pb").read_bytes() == new


@pytest.mark.parametrize("renames", [0, 1])
def test_interrupt_never_leaves_the_new_graph_with_the_old_checksum(model, monkeypatch, renames):
    done = []

    def replace(staged, target, real=os.replace):
        if len(done) == renames:
            raise KeyboardInterrupt
        done.append(real(staged, target))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", replace)
        graph.rewrite(model, model, graph.clear())
    left = {path.name: path.read_bytes() for path in model.iterdir()}
    assert left == {"saved_model.pb": OLD, "fingerprint.pb": [FULL, KEPT][renames]}


def test_graph_from_elsewhere_outdates_the_fingerprint_though_no_name_changes(model):
    graph.rewrite(NEW, model / "saved_model.pb", graph.clear())
    assert (model / "fingerprint.pb").read_bytes() == KEPT


@posix_only
@pytest.mark.parametrize("link", ["symlink", "link"])
def test_linked_fingerprint_leaves_the_other_models(model, tmp_path, link):
    os.rename(model / "fingerprint.pb", tmp_path / "theirs")
    getattr(os, link)(tmp_path / "theirs", model / "fingerprint.pb")
    graph.rewrite(model, model, graph.clear())
    assert (model / "fingerprint.pb").read_bytes() == KEPT
    assert (tmp_path / "theirs").read_bytes() == FULL


@posix_only
def test_pipe_in_its_place_is_not_read(model):
    os.remove(model / "fingerprint.pb")
    os.mkfifo(model / "fingerprint.pb")
    graph.rewrite(model, model, graph.clear())
    assert (model / "saved_model.pb").read_bytes() == NEW


@pytest.mark.parametrize("destination", ["real", "copy"])
def test_tensorflow_loads_the_model_and_reads_the_fingerprint(tf, tmp_path, destination):
    module = tf.Module()
    module.scale = tf.Variable(3.0)

    @tf.function(input_signature=[tf.TensorSpec([])])
    def call(x):
        with tf.device("/cpu:0"):
            return x * module.scale

    module.call = call
    source, result = str(tmp_path / "real"), str(tmp_path / destination)
    tf.saved_model.save(module, source)
    old = tf.saved_model.experimental.read_fingerprint(source)
    assert graph.rewrite(source, result, graph.clear()).changes
    new = tf.saved_model.experimental.read_fingerprint(result)
    assert old.saved_model_checksum
    assert (new.saved_model_checksum, new.graph_def_program_hash) == (0, 0)
    for name in ("signature_def_hash", "saved_object_graph_hash", "checkpoint_hash"):
        assert getattr(new, name) == getattr(old, name)
    assert float(tf.saved_model.load(result).call(2.0)) == 6.0
