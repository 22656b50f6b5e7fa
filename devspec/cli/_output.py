"""How a command on models reports: the output formats, and what `-q`, `--verbose` and `--color` change."""

import argparse
import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TextIO, TypeVar

from devspec import graph
from devspec.cli import _terminal
from devspec.cli._terminal import counted, printable

_Item = TypeVar("_Item")

_STYLES = {"bold": "1", "dim": "2", "red": "1;31", "green": "32", "cyan": "36"}
_OF_NAMES = ("malformed", "no_device", "remote")
"""The kinds of problem whose message does not name its nodes."""
_COUNTED = {"colocation": "group", "resource_edge": "group"}
_MODELS_NAMED = 2
_GITHUB_TEXT = {ord(char): f"%{ord(char):02X}" for char in "%\r\n"}
_GITHUB_PROPERTY = {ord(char): f"%{ord(char):02X}" for char in "%\r\n:,"}


class _Remark(NamedTuple):
    kind: str
    text: str


class Output:
    """The report goes to standard output, or with `is_aside` to standard error, out of a result's way."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.format: str = arguments.output_format
        self.is_quiet, self.is_verbose, self._color = arguments.quiet, arguments.verbose, arguments.color
        self.is_many: bool = arguments.recursive or len(arguments.models) > 1
        self.is_aside = self.has_notes_aside = self.fails_on_notes = False
        self._remarks: dict[_Remark, list[str]] = {}

    @property
    def stream(self) -> TextIO:
        return sys.stderr if self.is_aside else sys.stdout

    @property
    def is_full(self) -> bool:
        """Whether to print the tables, trees and bars that are for people."""
        return self.format == "full" and not self.is_quiet

    @property
    def width(self) -> int:
        return _terminal.width(self.stream)

    def paint(self, text: str, style: str | None) -> str:
        is_wanted = self._color == "always"
        if self._color == "auto" and not os.environ.get("NO_COLOR"):
            is_terminal = self.stream.isatty() and os.environ.get("TERM") != "dumb"
            is_wanted = is_terminal or bool(os.environ.get("FORCE_COLOR"))
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if text and style and is_wanted else text

    def print(self, line: str = "") -> None:
        print(line, file=self.stream)

    def paragraph(self, text: str, style: str | None = None, start: str = "") -> None:
        """Any text, escaped and folded to the terminal. Its later lines are indented past `start`."""
        for line in _terminal.folded(text, self.width, start):
            self.print(self.paint(line, style))

    def summary(self, text: str, style: str | None = None) -> None:
        """In the formats that programs read, standard output has only what is about single models."""
        if self.is_full:
            self.paragraph(text, style)
        elif not self.is_quiet:
            _terminal.warn(text)

    def cut(self, items: Iterable[_Item], most: int, noun: str, start: str = "") -> Iterator[_Item]:
        """The first items of a long list. When they have been printed, this says how many are left."""
        remaining = iter(items)
        yield from itertools.islice(remaining, None if self.is_verbose or self.format != "full" else most)
        if left := sum(1 for _ in remaining):
            self.paragraph(f"... and {counted(left, f'more {noun}')}. --verbose lists all.", "dim", start)

    def json(self, model: str, **keys: object) -> None:
        import json  # only some runs need it

        self.print(json.dumps({"model": model, **keys}))

    def line(self, model: str, kind: str, message: str, level: str = "notice") -> None:
        """One line of the formats `concise` and `github`. `level` is "notice", "warning" or "error"."""
        if self.is_quiet and level != "error":
            return
        if self.format == "github":
            file, text = model.translate(_GITHUB_PROPERTY), f"{model}: {message}".translate(_GITHUB_TEXT)
            self.print(printable(f"::{level} file={file},title=devspec {kind}::{text}"))
        else:
            painted = self.paint(kind, "red" if level == "error" else None)
            self.print(f"{self.paint(printable(model), 'bold')}: {painted}: {printable(message)}")

    def error(self, model: str, message: str) -> None:
        """`message` names the model."""
        if self.format == "github":
            file, text = model.translate(_GITHUB_PROPERTY), message.translate(_GITHUB_TEXT)
            self.print(printable(f"::error file={file},title=devspec error::{text}"))
            return
        _terminal.warn(message)
        if self.format == "json" and not self.is_aside:
            self.json(model, error=message)

    def problems(self, model: str, problems: list[graph.Problem]) -> None:
        for problem in self.cut(problems, 10, "problem"):
            count = counted(problem.count, _COUNTED.get(problem.kind, "place"))
            places = problem.examples if problem.kind in _OF_NAMES else []
            if self.format != "full":
                where = f" It is in {count}, such as the {places[0]}." if places else ""
                self.line(model, problem.kind, problem.message + where, "error")
                continue
            self.paragraph(f"{model}: {problem.kind}, in {count}", "red")
            self.paragraph(problem.message, start="  ")
            for place in places:
                self.paragraph(str(place), start="  - ")
            if self.is_verbose and problem.fix:
                self.paragraph(f"To mend it, run: {problem.fix}", start="  ")
            self.print()

    def remark(self, model: str, kind: str, text: str) -> None:
        """Keep a "warning" or a "note" for `print_remarks`, so that the same one is printed once."""
        if not self.is_quiet or (kind == "note" and self.fails_on_notes):
            self._remarks.setdefault(_Remark(kind, text), []).append(model)

    def print_remarks(self) -> None:
        remarks, self._remarks = self._remarks, {}
        for remark in (remark for remark in remarks if remark.kind == "warning"):
            self._print_remark(remark, remarks[remark])
        notes = [remark for remark in remarks if remark.kind == "note"]
        if self.is_many and not (self.has_notes_aside or self.fails_on_notes):
            notes.sort(key=lambda note: -len(remarks[note]))
            for note in self.cut(notes, 5, "note"):
                self._print_remark(note, remarks[note])
        else:
            for note in notes:
                self._print_remark(note, remarks[note])

    def _print_remark(self, remark: _Remark, models: list[str]) -> None:
        kind, text = remark
        named = models if self.is_verbose else models[:_MODELS_NAMED]
        more = f" and {len(models) - len(named):,} more" if len(named) < len(models) else ""
        if self.format == "github" or (self.format == "concise" and kind == "note"):
            level = "warning" if kind == "warning" else "error" if self.fails_on_notes else "notice"
            others = f" The same holds for {', '.join(named[1:])}{more}." if models[1:] else ""
            self.line(models[0], kind, text + others, level)
            return
        text = f"{', '.join(named)}{more}: {text}" if self.is_many else text
        if kind == "warning" or self.has_notes_aside:
            _terminal.warn(f"{kind}: {text}")
        else:
            self.paragraph(f"Note: {text}")


def problems_as_json(problems: Iterable[graph.Problem]) -> list[dict[str, Any]]:
    return [
        {**problem._asdict(), "examples": [place._asdict() for place in problem.examples]}
        for problem in problems
    ]
