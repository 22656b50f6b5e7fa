"""What the node table and the placer's dry run hold, beside the file."""

import functools
import sys

import pytest

from testkit import graphs
from testkit.processes import BYTES_PER_NODE_LIMIT, bytes_per_node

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
