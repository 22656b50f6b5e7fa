"""The harness's own logic. Nothing here depends on how long anything takes."""

import gc
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bench import chart, results
from bench.race import Bound, Contestant, Race, Rival
from bench.races import own
from tests.support import ROOT, run_python

ROW = {"work": "a < b", "seconds": 1e-6, "against": "TensorFlow", "rival": 4e-5, "ratio": 40, "floor": 35}


def test_rival_with_another_answer_stops_the_race():
    race = Race("sum", Contestant(lambda _: 1), [Rival("wrong", Contestant(lambda _: 2))])
    with pytest.raises(AssertionError, match="different answers"):
        list(results.measure(race, 1))


def test_missed_floor_is_marked():
    bound = {"work": "memory", "value": 21, "limit": 20, "unit": "MB"}
    assert ["MISSED" in results.table_line(row) for row in (ROW, ROW | {"ratio": 34}, bound)] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize(("ratio", "status"), [(35, 0), (20, 1)])
def test_comparison_flags_a_regression(tmp_path, ratio, status):
    for name, row in (("old", ROW), ("new", ROW | {"ratio": ratio})):
        (tmp_path / name).write_text(json.dumps({"rows": [row]}))
    done = run_python("-m", "bench", "--compare", tmp_path / "old", tmp_path / "new", cwd=ROOT)
    assert (done.returncode, done.stdout.count(b"REGRESSION")) == (status, status)


def test_chart_is_well_formed():
    texts = [element.text for element in ElementTree.fromstring(chart.svg([ROW]))]
    assert {"a < b", "40x"} < set(texts)


def test_row_is_that_of_the_median_run():
    (row,) = results.measure(Bound("memory", iter([9, 1, 4]).__next__, 20, "MB"), 3)
    assert (row["value"], row["runs"]) == (4, [9, 1, 4])


def test_collector_is_on_while_a_contestant_is_timed():
    assert Contestant(lambda _: gc.isenabled(), times_itself=True).seconds() == 1


def test_folder_of_models_is_raced():
    assert [race.name for race in own.models(ROOT / "examples")] == [
        f"{Path('examples', model)}: {work}"
        for model in ("ranker", "two_towers.pbtxt")
        for work in ("canonicalize", "check")
    ]
