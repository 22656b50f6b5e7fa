"""Specs, rules and errors on their way between the processes of a Dask cluster."""

import pytest

from devspec import DeviceSpec, DeviceSpecError, DeviceSpecV1, batch, graph

distributed = pytest.importorskip("distributed")


def test_trip_to_a_worker_and_back():
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:

        def remotely(function, *arguments):
            return client.submit(function, *arguments).result(timeout=120)

        merged = remotely(DeviceSpecV1(job="a").make_merged_spec, DeviceSpec(device_index=3))
        assert (type(merged), merged.job, merged.device_index) == (DeviceSpecV1, "a", 3)
        assert remotely(hash, DeviceSpec("a")) == remotely(hash, "/job:a")
        assert remotely(graph.remap({"/gpu:*": "/cpu:0"}), "/gpu:1") == "/device:CPU:0"
        with pytest.raises(DeviceSpecError) as caught:
            remotely(batch.canonical_names, ["", "cuda:0"])
        assert (caught.value.index, caught.value.spec, caught.value.suggestion) == (
            1,
            "cuda:0",
            "/device:GPU:0",
        )
        with pytest.raises(graph.GraphError) as caught:
            remotely(graph.count_devices, b"\nnode {")
        assert caught.value.line == 2
