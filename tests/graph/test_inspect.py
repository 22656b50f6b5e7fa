import pytest

from devspec import graph
from devspec.graph import Location
from tests.support import SHARED


def test_every_kind_of_place():
    data = b"""graph_def {
      library { function { node_def { device: "/gpu:0" op: "Add" name: "inner" } signature { name: "f" } } }
      node { name: "send" op: "_Send" device: "" attr { key: "send_device" value { s: "/gpu:1" } } } }
    object_graph_def { nodes { resource { device: "/cpu:0" } } nodes { variable {
      experimental_distributed_variable_components { name: "part" device: "/gpu:2" }
      name: "v" device: "/gpu:3" } } }"""
    assert graph.locations(data) == [
        Location("node", "f", "inner", "Add", "/gpu:0"),
        Location("attribute", "", "send", "_Send", "/gpu:1"),
        Location("resource", "", "", "", "/cpu:0"),
        Location("variable", "", "part", "", "/gpu:2"),
        Location("variable", "", "v", "", "/gpu:3"),
    ]


@pytest.mark.skipif(not SHARED.exists(), reason="needs the collection of real graphs")
def test_real_model_with_its_gpu_pins_inside_functions():
    places = graph.locations(SHARED / "graphs/basic_pitch_tf2_gpu_functions.saved_model.pb")
    pins = [place for place in places if "GPU" in place.device]
    assert len(places) == 195
    assert pins
    assert all(place.function for place in pins)
