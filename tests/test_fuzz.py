"""The fuzz targets on their seeds, and on every input that has made one of them fail."""

import pytest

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
