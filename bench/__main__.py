"""Run the races, print a table of ratios and save it as JSON.

Exit status 1 means a missed floor, or with --compare a regression.
"""

import argparse
import compileall
import importlib.metadata
import json
import os
import platform
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import devspec
from bench import chart, compare, results
from bench.race import Bound, Race
from bench.races import GROUPS, own
from testkit import inputs


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, help="the groups to run (default: all)")
    parser.add_argument("--names", type=Path, metavar="FILE", help="race on your own names, one a line")
    parser.add_argument(
        "--graph", type=Path, metavar="MODEL", help="race on your own model, or a folder of them"
    )
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="take the median of N runs")
    parser.add_argument("--save", type=Path, default=Path("build/bench.json"), metavar="FILE")
    parser.add_argument("--compare", nargs=2, type=Path, metavar=("OLD", "NEW"), help="compare saved runs")
    parser.add_argument("--tolerance", type=float, default=0.25, help="the loss that is a regression")
    parser.add_argument("--chart", nargs=2, type=Path, metavar=("RUN", "SVG"), help="draw a saved run")
    arguments = parser.parse_args()
    try:
        if arguments.compare:
            old, new = map(_load, arguments.compare)
            return int(compare.report(old, new, arguments.tolerance))
        if arguments.chart:
            arguments.chart[1].write_text(chart.svg(_load(arguments.chart[0])))
            return 0
        entries: list[Iterable[Race | Bound]] = [GROUPS[group]() for group in arguments.only or ()]
        entries += [list(own.names(arguments.names))] if arguments.names else []
        entries += [list(own.models(arguments.graph))] if arguments.graph else []
        chosen = chain.from_iterable(entries or [group() for group in GROUPS.values()])
        return _run(chosen, max(1, arguments.runs), arguments.save)
    except (ValueError, OSError) as error:
        parser.exit(2, f"bench: {error}\n")


def _run(entries: Iterable[Race | Bound], runs: int, file: Path) -> int:
    if not inputs.HAS_TENSORFLOW:
        print("TensorFlow is not installed, so its rows are left out.\n")
    compileall.compile_dir(devspec.__path__[0], quiet=1)  # as pip does; the start-up rows depend on it
    print(results.RACE_HEADER)
    rows = []
    for row in (row for entry in entries for row in results.measure(entry, runs)):
        rows.append(row)
        if "limit" not in row:
            print(results.table_line(row), flush=True)
    if bounds := [results.table_line(row) for row in rows if "limit" in row]:
        print("", results.BOUND_HEADER, *bounds, sep="\n")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"setting": _setting(), "rows": rows}, indent=1) + "\n")
    print(f"\nSaved to {file}")
    return int(any(map(results.misses_floor, rows)))


def _load(file: Path) -> list[results.Row]:
    try:
        return list(json.loads(file.read_bytes())["rows"])
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{file} is not a saved run") from None


def _setting() -> dict[str, object]:
    wanted = {"devspec-core", "pandas", "polars", "pyarrow", "tensorflow", "tensorflow-cpu"}
    installed = {found.name.replace("_", "-"): found.version for found in importlib.metadata.distributions()}
    return {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cpus": os.cpu_count(),
        "packages": {name: installed[name] for name in sorted(wanted & installed.keys())},
    }


if __name__ == "__main__":
    raise SystemExit(main())
