"""Targets, nodes and calls that several tests of `devspec.graph` share."""

import io

from devspec import graph
from testkit.text_nodes import LOCAL
from testkit.wire import attribute, field, node, saved_model
from tests.support import CASES

CLUSTER = ["/job:ps/cpu:0", "/job:ps/task:1/cpu:0", "/job:w/cpu:0", "/job:w/gpu:0", "/job:w/gpu:1"]
FITTING = [
    "", "", "/", "/cpu:0", "/cpu:1", "/CPU:1", "/device:CPU:*", "/device:CPU", "/device:*:1",
    "/job:localhost", "/job:*/task:*", "/replica:0/task:0/device:CPU:0", "/gpu:0/cpu:1",
]  # fmt: skip
UNFITTING = [
    "/cpu:2", "/gpu:0", "/gpu:1", "/gpu:*", "/device:cpu:0", "/device:FOO:0", "/device:*:5", "/job:ps",
    "/job:w", "/job:ps/task:1/gpu:0", "/task:1", "/replica:1/cpu:0", "/job:", "/job:my-job", "/gpu:-1",
    "CPU:0", "cpu", "/cpu:0/", "//", "/tpu:0", "cuda:1", "-x y'$(z)=", "/job:*/",
]  # fmt: skip
TPU_HOST = ["/cpu:0", "/device:TPU_SYSTEM:0", *(f"/device:TPU:{index}" for index in range(8))]
TWO_SETS = CASES / "two_tag_sets.saved_model.pb"
OLD, NEW = saved_model(node("n", "/gpu:0")), saved_model(node("n"))


def cpus(*indices):
    return [f"{LOCAL}/device:CPU:{index}" for index in indices]


def sharded(*names, form="sharding_specs:x, mesh:m|x=2|0,1|0,1|{}", key="layout"):
    return node("n", "", attribute(key, field(2, form.format(",".join(names)))))


def colocated(*names):
    return attribute("_class", field(1, *(field(2, f"loc:@{name}") for name in names)))


def fixed(data, *arguments, **options):
    output = io.BytesIO()
    graph.fix(data, output, *arguments, **options)
    return output.getvalue()


def pinned(data, *arguments, **options):
    output = io.BytesIO()
    graph.pin(data, output, *arguments, **options)
    return output.getvalue()
