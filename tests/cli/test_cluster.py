"""Which task of a cluster is the client."""

import json

import pytest

from devspec.cli._cluster import read_tasks

CLUSTER = {"ps": ["a:1"], "worker": ["b:1", "c:1"]}


@pytest.fixture
def tasks_of(tmp_path):
    def read(config):
        (tmp_path / "config.json").write_text(json.dumps(config))
        return [name.replace("/replica:0", "") for name in read_tasks(str(tmp_path / "config.json"))]

    return read


@pytest.mark.parametrize("index", [1, "1"])
def test_client_is_the_files_task(tasks_of, index):
    tasks = tasks_of({"cluster": CLUSTER, "task": {"type": "worker", "index": index}})
    assert tasks == ["/job:worker/task:1", "/job:ps/task:0", "/job:worker/task:0"]


@pytest.mark.parametrize(
    ("cluster", "client"),
    [
        (CLUSTER | {"master": ["d:1"], "chief": ["e:1"]}, "/job:chief/task:0"),
        (CLUSTER | {"master": ["d:1"]}, "/job:master/task:0"),
        (CLUSTER | {"chief": []}, "/job:worker/task:0"),
        ({"ps": ["a:1"], "worker": {"7": "b:1", "3": "c:1"}}, "/job:worker/task:3"),
        ({"trainer": ["a:1"], "ps": ["b:1"]}, "/job:trainer/task:0"),
    ],
)
def test_client_without_a_task(tasks_of, cluster, client):
    for config in (cluster, {"cluster": cluster}, {"cluster": cluster, "task": {}}):
        assert tasks_of(config)[0] == client


def test_evaluator_outside_the_cluster_runs_on_its_own(tasks_of):
    task = {"type": "evaluator", "index": 0}
    assert tasks_of({"cluster": CLUSTER, "task": task}) == ["/job:localhost/task:0"]
    assert tasks_of({"cluster": CLUSTER | {"evaluator": ["d:1"]}, "task": task})[0] == "/job:evaluator/task:0"


@pytest.mark.parametrize(
    ("task", "shown"),
    [
        ({"type": "worker", "index": 2}, "/job:worker/task:2, which the cluster does not have"),
        ({"type": "wroker"}, "/job:wroker/task:0, which the cluster does not have"),
        ({"type": "worker", "index": -1}, "must be like"),
        ({"index": 0}, "must be like"),
        ("worker", "must be like"),
    ],
)
def test_bad_task(tasks_of, task, shown):
    with pytest.raises(ValueError, match=shown):
        tasks_of({"cluster": CLUSTER, "task": task})
