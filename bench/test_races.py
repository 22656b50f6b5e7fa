"""The same races under pytest-benchmark, for its statistics and histograms: `pytest bench`."""

from typing import Any

import pytest

from bench.race import Race
from bench.races import GROUPS


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    races = [entry for entries in GROUPS.values() for entry in entries() if isinstance(entry, Race)]
    cases = [
        pytest.param(race, contestant, id=f"{race.name}: {name}")
        for race in races
        for name, contestant in [("devspec", race.ours), *((r.name, r.contestant) for r in race.rivals)]
        if not contestant.times_itself
    ]
    metafunc.parametrize(("race", "contestant"), cases)


def test_race(benchmark: Any, race: Race, contestant: Any) -> None:
    if contestant is race.ours:
        race.check_answers()
    benchmark.group = race.name
    benchmark.pedantic(contestant.run, setup=lambda: ((contestant.prepare(),), {}), rounds=race.rounds)
