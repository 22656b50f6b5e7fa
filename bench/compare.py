"""Compares two saved runs. It goes by ratios where it can, because those carry over between machines."""

from collections.abc import Iterator

from bench.results import Row


def _speed(row: Row) -> float:
    """A figure that is higher for a better result."""
    return float(row["ratio"] if "ratio" in row else 1 / max(row.get("seconds") or row["value"], 1e-12))


def changes(old: list[Row], new: list[Row]) -> Iterator[tuple[str, float]]:
    """For each row of both runs, how much better it has become: -0.5 is half as good."""
    before = {(row["work"], row.get("against")): row for row in old}
    for row in new:
        if (key := (row["work"], row.get("against"))) in before:
            yield " against ".join(filter(None, key)), _speed(row) / _speed(before[key]) - 1


def report(old: list[Row], new: list[Row], tolerance: float) -> bool:
    """Print the changes, and return whether any is a regression."""
    found = list(changes(old, new))
    if not found:
        raise ValueError("the two runs have no row in common")
    for name, change in found:
        print(f"{name:<76} {change:+7.1%}{'  REGRESSION' * (change < -tolerance)}")
    return any(change < -tolerance for _, change in found)
