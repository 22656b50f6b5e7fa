"""What the node table and the placer's dry run hold, beside the file."""

import functools
import sys

import pytest

from testkit import graphs, hard_graphs
from testkit.processes import BYTES_PER_NODE_LIMIT, BYTES_PER_NODE_WITH_16_SIGNATURES, bytes_per_node

pytestmark = [
    pytest.mark.memory,
    pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of peak memory"),
]


@pytest.mark.parametrize(
    "form",
    [functools.partial(graphs.network, devices=["/cpu:0", "/cpu:1"]), graphs.colocation_chain],
    ids=["network", "chain with a conflict"],
)
def test_memory_for_each_node_is_bounded(form):
    assert bytes_per_node(form, 200_000) < BYTES_PER_NODE_LIMIT


def test_memory_with_many_signatures_is_bounded():
    assert bytes_per_node(hard_graphs.many_signatures, 100_000) < BYTES_PER_NODE_WITH_16_SIGNATURES
