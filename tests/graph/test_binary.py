import pytest

from devspec import graph
from devspec.graph import GraphError
from devspec.graph._renaming import writing
from testkit.wire import attribute, field, function, node, saved_model, varint

UNKNOWN = b"\xa0\x06\xff\x01" + b"\xa9\x06" + bytes(8) + b"\xb5\x06" + bytes(4) + b"\x4b\x22\x01x\x53\x54\x4c"
"""A varint, both fixed sizes, and a group that holds a field 4 and another group."""


def model(device, remote="/cpu:0"):
    send = attribute("send_device", field(2, remote))
    objects = field(7, field(1, field(7, field(6, "v"), field(7, device) if device else b"")))
    graph_def = node("a" * 100, device, UNKNOWN) + function("f", node("b", device, send, number=3))
    return saved_model(graph_def, objects, UNKNOWN)


def test_only_devices_and_lengths_change():
    assert graph.rewrite_bytes(model("/gpu:0"), graph.canonical) == model("/device:GPU:0", "/device:CPU:0")
    assert graph.rewrite_bytes(model("/gpu:0"), graph.clear()) == model("")


def test_padded_varints_stay_unless_their_message_changes():
    def padded(device):
        return b"\x0a" + bytes([0x80 | 5 + len(device), 0]) + field(1, "n") + field(4, device)

    data = padded("/task:1") + padded("/gpu:0")
    expected = padded("/task:1") + field(1, field(1, "n"), field(4, "/device:GPU:0"))
    assert graph.rewrite_bytes(data, graph.canonical) == expected


def test_last_of_repeated_devices_counts_and_stays_the_last():
    data = node("n", "junk", field(4, "/task:1"), field(4, "/gpu:0"))
    assert graph.count_devices(data) == {"/gpu:0": 1}
    output = graph.rewrite_bytes(data, graph.remap({"/gpu:0": ""}))
    assert output == node("n", "junk", field(4, "/task:1"), field(4, ""))


def test_attribute_with_its_value_before_its_key():
    def swapped(name):
        return node("n", "", field(5, field(2, field(2, name)), field(1, "recv_device")), field(5))

    assert graph.rewrite_bytes(swapped("/gpu:0"), graph.canonical) == swapped("/device:GPU:0")


def test_file_with_more_edits_than_the_log_holds(tmp_path, monkeypatch):
    def large(device):
        nodes = [node(f"n{i}", device if i % 3 else "/task:0", number=3) for i in range(15_000)]
        untouched = function("g", node("x" * 70_000, "/task:0", number=3))
        return saved_model(node("top", device) * 3 + untouched + function("f", *nodes))

    monkeypatch.setattr(writing, "_FILE_LOG_LIMIT", 1000)
    report = graph.rewrite(large("/gpu:0"), tmp_path / "out", graph.canonical)
    assert (tmp_path / "out").read_bytes() == large("/device:GPU:0")
    assert report.changes == {("/gpu:0", "/device:GPU:0"): 10_003}


def test_every_cut_inside_a_field_is_reported():
    data = model("/gpu:0")
    for size in range(3, len(data)):
        with pytest.raises(GraphError, match=r"byte \d+: ") as caught:
            graph.count_devices(data[:size])
        assert caught.value.offset <= size


@pytest.mark.parametrize(
    "damage",
    [
        b"\x00",
        b"\x0f",
        b"\x0c",
        b"\x80",
        b"\x08",
        b"\x09\0",
        b"\x4b",
        b"\x4b\x54",
        b"\x22\x7f",
        b"\x22" + varint(2**64 - 1),
        b"\x08" + b"\xff" * 11,
        varint(2**40),
    ],
)
def test_corrupt_field_is_named_by_its_offset(damage):
    good = node("a", "/gpu:0") * 3
    with pytest.raises(GraphError, match="corrupt") as caught:
        graph.rewrite_bytes(good + field(1, damage) + good, graph.canonical)
    assert caught.value.offset == len(good) + 2
    with pytest.raises(GraphError, match="corrupt"):
        graph.count_devices(good + field(1, field(5, damage)))


def test_nesting_limit():
    def variables(levels):
        variable = field(7, "/gpu:0")
        for _ in range(levels - 3):
            variable = field(8, variable)
        return field(7, field(1, field(7, variable)))

    assert len(graph.locations(variables(100), format="metagraphdef")) == 1
    for data in (variables(101), field(2, node("n")) + b"\x4b" * 100_000):
        with pytest.raises(GraphError, match="limit of 100 levels"):
            graph.count_devices(data, format="metagraphdef")


@pytest.mark.parametrize("wrap", [bytes, saved_model])
@pytest.mark.large
def test_output_over_two_gib_is_refused_before_it_is_made(wrap):
    with pytest.raises(GraphError, match="limit of 2 GiB"):
        graph.rewrite_bytes(wrap(node("n", "gpu") * 540_000), lambda name: "/job:" + "j" * 4000)


def test_device_that_a_later_one_overrides_is_no_reason_to_change():
    data = node("n", "/gpu:0", field(4, "/device:CPU:0"))
    assert graph.rewrite_bytes(data, graph.canonical) == data


def test_result_that_is_many_times_its_source():
    long = "/job:" + "j" * 500
    old, new = (saved_model(node("n", name) * 20_000) for name in ("/gpu:0", long))
    assert graph.rewrite_bytes(old, lambda name: long) == new
