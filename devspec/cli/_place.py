"""The `place` command."""

import argparse
import functools
from collections import Counter

from devspec import graph, runtime
from devspec.cli import _models, _problems, _target, _terminal
from devspec.graph._place import place_model


def place(arguments: argparse.Namespace) -> None:
    options = {"setting": _target.setting(arguments), "format": arguments.format, "tags": arguments.tags}
    work = functools.partial(place_model, **options)
    _models.run(_Placing(arguments), work)


class _Placing(_models.Command):
    def __init__(self, arguments: argparse.Namespace) -> None:
        super().__init__(arguments)
        self._models: Counter[bool] = Counter()

    def take(self, model: str, result: graph.Placement) -> None:
        self._models[result.devices is None] += 1
        self.raise_status(int(result.devices is None))
        if self.arguments.json:
            _print_json(model, result)
        elif result.devices is None:
            for problem in result.problems:
                _problems.print_problem(problem)
            _problems.print_notes(result.notes)
            print(f"{_terminal.printable(model)}: TensorFlow cannot place this graph.")
        elif self.arguments.nodes:
            if self.is_many:
                print(f"{_terminal.printable(model)}:")
            rows = zip(result.devices, result.ops, result.devices.values(), strict=True)
            _terminal.print_lines("\t".join(map(_terminal.printable, row)) for row in rows)
            for note in result.notes:  # standard output is for another program
                _terminal.warn(f"note: {note}")
        else:
            _print_summary(model, Counter(result.devices.values()), result.crossings)
            _problems.print_notes(result.notes)

    def finish(self) -> list[str]:
        return [f"{self._models[False]:,} placed", f"{self._models[True]:,} refused"]


def _print_summary(model: str, counts: Counter[str], crossings: Counter[tuple[str, str]]) -> None:
    nodes, edges = _terminal.counted(counts.total(), "node"), _terminal.counted(crossings.total(), "edge")
    print(
        _terminal.paint(
            f"{_terminal.printable(model)}: {nodes} on {_terminal.counted(len(counts), 'device')}", "bold"
        )
    )
    width = len(f"{max([0, *counts.values(), *crossings.values()]):,}")
    for device in sorted(counts, key=runtime.sort_key):
        print(f"  {counts[device]:>{width},}  {device}")
    print(_terminal.paint(f"{edges} between devices", "bold"))
    for (source, user), count in crossings.most_common():
        print(f"  {count:>{width},}  {source} -> {user}")


def _print_json(model: str, placement: graph.Placement) -> None:
    crossings = [
        {"from": source, "to": user, "count": n} for (source, user), n in placement.crossings.most_common()
    ]
    _terminal.print_json(
        {
            "model": model,
            "devices": placement.devices,
            "problems": _problems.as_json(placement.problems),
            "crossings": crossings,
            "notes": placement.notes,
        }
    )
