"""Turns races into rows of figures, and rows into a table."""

from collections.abc import Iterator
from typing import Any

from bench.race import Bound, Race, best_seconds

Row = dict[str, Any]

_LINE = "| {:<44} | {:>9} | {:<26} | {:>9} | {:>7} | {:>6} | {:>6} |"
HEADER = "\n".join(
    _LINE.format(*cells)
    for cells in (
        ("Work", "devspec", "Against", "Rival", "Ratio", "Floor", "Goal"),
        ("---", "--:", "---", "--:", "--:", "--:", "--:"),
    )
)


def measure(entry: Race | Bound) -> Iterator[Row]:
    if isinstance(entry, Bound):
        value = entry.measure()
        yield {"work": entry.name, "value": value, "limit": entry.limit, "unit": entry.unit}
        return
    entry.check_answers()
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
        ours, against = f"{row['value']:.1f} {row['unit']}", f"at most {row['limit']:g} {row['unit']}"
    else:
        ours, against = _duration(row["seconds"]), row.get("against", "")
    rival = _duration(row["rival"]) if "rival" in row else ""
    ratio, floor, goal = (_times(row.get(key)) for key in ("ratio", "floor", "goal"))
    line = _LINE.format(row["work"], ours, against, rival, ratio, floor, goal)
    return line + (" MISSED" if misses_floor(row) else "")


def _times(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio:,.0f}x" if ratio >= 10 else f"{round(ratio, 2):g}x"


def _duration(seconds: float) -> str:
    scale, unit = next((s, u) for s, u in ((1, "s"), (1e-3, "ms"), (1e-6, "us"), (0, "ns")) if seconds >= s)
    return f"{seconds / (scale or 1e-9):.3g} {unit}"
