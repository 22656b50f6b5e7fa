"""The fuzz targets on their seeds, and on every input that has made one of them fail."""

import pytest

from devspec import graph
from fuzz.placement.target import case_of
from fuzz.seeds import SEEDS
from fuzz.targets import TARGETS

FINDINGS = [
    ("runtime", b"cuda44444444444444444444444"),  # a suggestion with a number past 31 bits
]


@pytest.mark.parametrize(
    ("target", "data"),
    [*FINDINGS, *((target, seed) for target in SEEDS for seed in SEEDS[target])],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_target_finds_nothing(target, data):
    assert TARGETS[target](data) is None


def test_placement_seeds_make_readable_models_with_and_without_problems():
    cases = map(case_of, SEEDS["placement"])
    verdicts = [graph.check(case.model, **case.options) for case in cases]
    assert len(verdicts) / 4 < verdicts.count([]) < len(verdicts) * 3 / 4
    kinds = {problem.kind for problems in verdicts for problem in problems}
    assert kinds >= {"no_device", "no_kernel", "malformed", "cycle", "unknown_colocation"}
