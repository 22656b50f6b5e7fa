"""`python -m fuzz TARGET [libFuzzer options]`. The corpus grows in corpus/TARGET."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["devspec"], enable_loader_override=False):
    from fuzz.targets import TARGETS

from fuzz.placement.target import LONGEST_INPUT
from fuzz.seeds import SEEDS
from testkit.wire import record


def _mutate_event(data: bytes, max_size: int, seed: int) -> bytes:
    """Mostly mutate inside a record and mend its checksums, which no mutation would get past."""
    if seed % 4 == 0:
        return bytes(atheris.Mutate(data, max_size))
    return bytes(record(atheris.Mutate(data[12:-4], max(1, max_size - 16))))[:max_size]


def _own_options(target: str) -> list[str]:
    if target == "placement":
        # An input reaches thousands of branches, and ranking them by rarity takes as long as running it.
        return [f"-max_len={LONGEST_INPUT}", "-entropic=0"]
    return [f"-max_len={max(5000, *map(len, SEEDS[target]))}"]


def main() -> None:
    _, target, *options = sys.argv
    corpus = Path("corpus", target)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]):
        (corpus / f"seed-{number}").write_bytes(seed)
    arguments = [
        sys.argv[0],
        str(corpus),
        f"-artifact_prefix={target}-",
        "-timeout=20",
        *_own_options(target),
        "-detect_leaks=0",  # Python's caches look like leaks, and each suspect would be run twice
        *options,
    ]
    atheris.Setup(
        arguments, TARGETS[target], **({"custom_mutator": _mutate_event} if target == "events" else {})
    )
    atheris.Fuzz()


main()
