"""Prints the problems and notes of a model."""

from collections.abc import Iterable
from typing import Any

from devspec import graph
from devspec.cli import _terminal

_OF_NAMES = ("malformed", "no_device", "remote")
_COUNTED = {"colocation": "group", "resource_edge": "group"}


def as_json(problems: Iterable[graph.Problem]) -> list[dict[str, Any]]:
    return [
        {**problem._asdict(), "examples": [place._asdict() for place in problem.examples]}
        for problem in problems
    ]


def print_problem(problem: graph.Problem) -> None:
    count = _terminal.counted(problem.count, _COUNTED.get(problem.kind, "place"))
    device = _terminal.printable(problem.device[:200])
    print(f"{_terminal.paint(device or '(no device)', 'red')}: {problem.kind}, in {count}")
    print(f"  {_terminal.printable(problem.message)}")
    if problem.kind in _OF_NAMES:  # any other message names its nodes
        for place in problem.examples:
            print(f"  - {_terminal.printable(str(place))}")
    print(f"  Fix: {_terminal.paint(problem.fix, 'bold')}\n" if problem.fix else "")


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"Note: {_terminal.printable(note)}")
