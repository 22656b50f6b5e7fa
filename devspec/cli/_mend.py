"""The commands that change single nodes: `fix` and `pin`."""

import argparse
import contextlib
import functools
import sys
from typing import Any

from devspec import graph, runtime
from devspec.cli import _problems, _rewrite, _streams, _target, _terminal
from devspec.graph._fix import fix_model
from devspec.graph._notices import Outcome
from devspec.graph._pin import pin_model


def pin(arguments: argparse.Namespace) -> None:
    runtime.parse_full_name(arguments.device)  # one error for a bad name, however many models there are
    work = functools.partial(pin_model, device=arguments.device, nodes=arguments.node, ops=arguments.op)
    _rewrite.run(work, _rewrite.Rewriting(arguments))


def fix(arguments: argparse.Namespace) -> None:
    work = functools.partial(_fix_one, setting=_target.setting(arguments))
    _rewrite.run(work, _Fixing(arguments))


def _fix_one(source: Any, destination: Any, **options: Any) -> Outcome | graph.PlacementError:
    """A model that cannot be mended is a verdict, where any other error is bad input."""
    try:
        return fix_model(source, destination, **options)
    except graph.PlacementError as error:
        return error


class _Fixing(_rewrite.Rewriting):
    def __init__(self, arguments: argparse.Namespace) -> None:
        super().__init__(arguments)
        self._refused = 0

    def take(self, model: str, result: Outcome | graph.PlacementError) -> None:
        if isinstance(result, Outcome):
            super().take(model, result)
            return
        self._refused += 1
        self.raise_status(1)
        output = self.arguments.output
        is_for_a_model = output is not None and (output == "-" or _streams.is_standard_output(output))
        with contextlib.redirect_stdout(sys.stderr) if is_for_a_model else contextlib.nullcontext():
            self._print_refusal(model, result)

    def _print_refusal(self, model: str, error: graph.PlacementError) -> None:
        if self.arguments.json:
            problems = _problems.as_json(error.problems)
            _terminal.print_json({"model": model, "error": str(error), "problems": problems})
            return
        print(_terminal.paint(f"{_terminal.printable(model)}: cannot be mended. Nothing is written.", "bold"))
        for problem in error.problems:
            _problems.print_problem(problem)

    def finish(self) -> list[str]:
        return [*super().finish(), *([f"{self._refused:,} cannot be mended"] if self._refused else [])]
