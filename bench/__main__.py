"""Run the races, print a table of ratios and save it as JSON. Exit status 1 means a missed floor."""

import argparse
import compileall
import importlib.metadata
import json
import os
import platform
from pathlib import Path

import devspec
from bench import inputs, results
from bench.races import GROUPS


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS), help="the groups to run")
    parser.add_argument("--save", type=Path, default=Path("build/bench.json"), metavar="FILE")
    arguments = parser.parse_args()

    if not inputs.HAS_TENSORFLOW:
        print("TensorFlow is not installed, so its rows are left out.\n")
    compileall.compile_dir(devspec.__path__[0], quiet=1)  # as pip does; the start-up rows depend on it
    print(results.HEADER)
    rows = []
    for group in arguments.only:
        for entry in GROUPS[group]():
            for row in results.measure(entry):
                print(results.table_line(row), flush=True)
                rows.append(row)
    arguments.save.parent.mkdir(parents=True, exist_ok=True)
    arguments.save.write_text(json.dumps({"setting": _setting(), "rows": rows}, indent=1) + "\n")
    print(f"\nSaved to {arguments.save}")
    return int(any(map(results.misses_floor, rows)))


def _setting() -> dict[str, object]:
    wanted = {"devspec-core", "tensorflow", "tensorflow-cpu"}
    installed = {found.name.replace("_", "-"): found.version for found in importlib.metadata.distributions()}
    return {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cpus": os.cpu_count(),
        "packages": {name: installed[name] for name in sorted(wanted & installed.keys())},
    }


if __name__ == "__main__":
    raise SystemExit(main())
