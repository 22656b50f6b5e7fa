"""The `check` command."""

import argparse
import functools
import os
from collections import Counter
from typing import Any

from devspec import _commands
from devspec.cli import _models, _problems, _target, _terminal
from devspec.graph import _stores
from devspec.graph._check import check_model

_CAVEAT = "This is a dry run of TensorFlow's loader and placer. It reads no variables, and runs nothing."


def check(arguments: argparse.Namespace) -> None:
    setting = _target.setting(arguments)
    work = functools.partial(check_model, setting=setting, format=arguments.format, tags=arguments.tags)
    _models.run(_Checking(arguments, setting.options or []), work)


class _Checking(_models.Command):
    def __init__(self, arguments: argparse.Namespace, target_options: list[str]) -> None:
        super().__init__(arguments)
        self._target_options = target_options
        self._models: Counter[bool] = Counter()
        self._passed_with_notes = 0
        self._mendable = 0

    def take(self, model: str, result: Any) -> None:
        self._models[bool(result)] += 1
        self.raise_status(int(bool(result)))
        if self.arguments.json:
            listed = _problems.as_json(result)
            _terminal.print_json({"model": model, "problems": listed, "note": _CAVEAT, "notes": result.notes})
            return
        if self.is_many and not result:
            self._passed_with_notes += bool(result.notes)
            return
        summary = _terminal.counted(len(result), "problem") if result else "no problems"
        if result and all(problem.fix for problem in result):
            self._mendable += not self.is_many or _can_be_rewritten(model)
        verdict = f"{_terminal.printable(model)}: {summary}."
        if self.is_many:
            print(_terminal.paint(verdict, "bold"))
        for problem in result:
            _problems.print_problem(problem)
        if result and not result[0].fix:
            print("No edit of devices can mend this model.")
        _problems.print_notes(result.notes)
        if not self.is_many:
            print(verdict)

    def finish(self) -> list[str]:
        if self._passed_with_notes:
            models = _terminal.counted(self._passed_with_notes, "model")
            print(
                f"Note: {models} passed with notes, such as on ops that were not checked. --json lists them."
            )
        if self._models and not self.arguments.json:
            print(_terminal.paint(_CAVEAT, "dim"))
        if self._mendable:
            one = "it" if _can_be_rewritten(self.arguments.models[0]) else "the model that it came from"
            what = _terminal.counted(self._mendable, "model") if self.is_many else one
            command = _fix_command(self.arguments, self._target_options)
            print(f"To mend {what}, run: {_terminal.paint(command, 'bold')}")
        return [f"{self._models[False]:,} passed", f"{self._models[True]:,} with problems"]


def _can_be_rewritten(path: str) -> bool:
    return path != "-" and (os.path.isfile(path) or os.path.isdir(path)) and not _stores.is_read_only(path)


def _fix_command(arguments: argparse.Namespace, target_options: list[str]) -> str:
    """For the same target. A stream, an archive or an event file stands for the model that it holds."""
    paths = list(filter(_can_be_rewritten, arguments.models))
    options = ["-r"] if arguments.recursive and paths else []
    options += target_options
    options += ["--format", arguments.format] if arguments.format and paths else []
    options += [] if arguments.tags is None else _commands.option("--tags", ",".join(arguments.tags))
    return _commands.command_for_all("fix", paths, *options, "--in-place")
