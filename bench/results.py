"""Turns races into rows of figures, and rows into a table."""

from collections.abc import Iterator
from typing import Any

from bench.race import Bound, Race, best_seconds

Row = dict[str, Any]

_RACE, _BOUND = "| {:<44} | {:>9} | {:<26} | {:>9} | {:>7} | {:>6} | {:>6} |", "| {:<72} | {:>9} | {:>9} |"
RACE_HEADER = "\n".join(
    [
        _RACE.format("Work", "devspec", "Against", "Rival", "Ratio", "Floor", "Goal"),
        _RACE.format("---", "--:", "---", "--:", "--:", "--:", "--:"),
    ]
)
BOUND_HEADER = "\n".join([_BOUND.format("Measure", "devspec", "At most"), _BOUND.format("---", "--:", "--:")])


def measure(entry: Race | Bound, runs: int) -> Iterator[Row]:
    """Each row is that of the run with the median figure, and lists the figures of all under `runs`."""
    if isinstance(entry, Race):
        entry.check_answers()
    for rows in zip(*(list(_run_once(entry)) for _ in range(runs)), strict=True):
        yield sorted(rows, key=_figure)[(runs - 1) // 2] | {"runs": list(map(_figure, rows))}


def _figure(row: Row) -> float:
    return float(next(row[key] for key in ("value", "ratio", "seconds") if key in row))


def _run_once(entry: Race | Bound) -> Iterator[Row]:
    if isinstance(entry, Bound):
        yield {"work": entry.name, "value": entry.measure(), "limit": entry.limit, "unit": entry.unit}
        return
    ours, *theirs = best_seconds([entry.ours, *(rival.contestant for rival in entry.rivals)], entry.rounds)
    row: Row = {"work": entry.name, "seconds": ours / entry.units}
    if not entry.rivals:
        yield row
    for rival, seconds in zip(entry.rivals, theirs, strict=True):
        targets = {"floor": rival.floor, "goal": rival.goal}
        yield row | {"against": rival.name, "rival": seconds / entry.units, "ratio": seconds / ours} | targets


def misses_floor(row: Row) -> bool:
    if "limit" in row:
        return bool(row["value"] > row["limit"])
    return bool(row.get("floor") and row["ratio"] < row["floor"])


def table_line(row: Row) -> str:
    if "limit" in row:
        line = _BOUND.format(
            row["work"], f"{row['value']:.1f} {row['unit']}", f"{row['limit']:g} {row['unit']}"
        )
    else:
        ours, rival = (_duration(row[key]) if key in row else "" for key in ("seconds", "rival"))
        targets = (_times(row.get(key)) for key in ("ratio", "floor", "goal"))
        line = _RACE.format(row["work"], ours, row.get("against", ""), rival, *targets)
    return line + (" MISSED" if misses_floor(row) else "")


def _times(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio:,.0f}x" if ratio >= 10 else f"{round(ratio, 2):g}x"


def _duration(seconds: float) -> str:
    scale, unit = next((s, u) for s, u in ((1, "s"), (1e-3, "ms"), (1e-6, "us"), (0, "ns")) if seconds >= s)
    return f"{seconds / (scale or 1e-9):.3g} {unit}"
