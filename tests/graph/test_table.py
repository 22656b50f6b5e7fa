import pytest

from devspec.graph._model.reading import tables
from devspec.graph._storage.model import open_model
from testkit.wire import attribute, field, node

FLOAT, INT = attribute("T", b"\x30\x01"), attribute("T", b"\x30\x03")
COUNT, OTHER = attribute("N", b"\x18\x02"), attribute("seed", b"\x18\x07")


def test_nodes_share_a_form_where_their_op_and_wanted_attributes_agree():
    nodes = [FLOAT + COUNT, COUNT + OTHER + FLOAT, INT + COUNT]
    data = b"".join(node(f"n{n}", "", extra, op="AddN") for n, extra in enumerate(nodes)) + node("m", "", INT)
    with open_model(data, None) as model:
        (table,) = tables(model, lambda table, op: ["T", "N"] if op == "AddN" else [])
    forms = list(map(table.form, (1, 2, 3)))
    with pytest.raises(IndexError):
        table.form(4)
    assert forms == [("AddN", [FLOAT[2:], COUNT[2:]]), ("AddN", [INT[2:], COUNT[2:]]), ("NoOp", [])]


def test_each_meta_graph_has_a_table_with_its_tags_and_functions():
    function = field(2, field(1, node("inner", number=3), field(1, field(1, "f"))))
    data = field(2, field(2, node("a") + function), field(1, field(4, "x"))) + field(
        2, field(1, field(4, "y"))
    )
    with open_model(data, "savedmodel") as model:
        found = [(table.tags, table.scope_names, table.has_nodes) for table in tables(model)]
    assert found == [(["x"], ["", "f"], True), (["y"], [""], False)]


@pytest.mark.parametrize("counts", [[511, 1, 1], [512, 1], [513, 1], [300, 300], [9] * 70])
def test_no_input_is_lost_where_a_run_of_plain_nodes_fills_up(counts):
    """A run has room for 512 inputs."""
    data = node("a")
    for n, count in enumerate(counts):
        data += node(f"n{n}", "", b"".join(field(3, f"a:{port % 10}") for port in range(count)))
    with open_model(data, "graphdef-binary") as model:
        (table,) = tables(model, lambda table, op: [])
    found = [table.inputs(row) for row in range(2, len(table))]
    assert found == [[(1, port % 10) for port in range(count)] for count in counts]
