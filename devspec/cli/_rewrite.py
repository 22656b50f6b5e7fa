"""The commands that change a model: `canonicalize`, `clear` and `remap`."""

import argparse
import contextlib
import functools
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

from devspec import graph
from devspec.cli import _models, _streams, _terminal
from devspec.graph._notices import Kind, Notice, Outcome
from devspec.graph._rewrite import apply_rule


def canonicalize(arguments: argparse.Namespace) -> None:
    _apply(graph.canonical, arguments)


def clear(arguments: argparse.Namespace) -> None:
    fields = [field.strip() for listed in arguments.fields or () for field in listed.split(",")]
    _apply(graph.clear(*fields), arguments)


def remap(arguments: argparse.Namespace) -> None:
    mapping: dict[str, str] = {}
    for pair in arguments.map:
        pattern, equals, replacement = pair.rpartition("=")
        if not equals:
            raise ValueError(f"--map takes FROM=TO, as in '/gpu:*=/cpu:0', not {pair!r}")
        mapping.setdefault(pattern, replacement)
    _apply(graph.remap(mapping), arguments)


def _apply(rule: Callable[[str], str], arguments: argparse.Namespace) -> None:
    run(functools.partial(apply_rule, rule=rule, errors=arguments.errors), Rewriting(arguments))


def run(rewrite: Callable[..., Any], command: "Rewriting") -> None:
    """`rewrite` takes a source, a destination, `format` and `tags`."""
    arguments = command.arguments
    if arguments.output is not None and command.is_many:
        raise ValueError("-o takes one model. For several, use --in-place.")
    if arguments.in_place and "-" in arguments.models:
        raise ValueError("standard input cannot be rewritten in place. Use -o.")
    rewrite = functools.partial(rewrite, format=arguments.format, tags=arguments.tags)
    destination = _streams.BinaryOutput() if arguments.output == "-" else arguments.output
    _models.run(command, functools.partial(_rewrite_one, rewrite, destination, arguments.in_place))


def _rewrite_one(rewrite: Callable[..., Any], destination: Any, in_place: bool, source: Any) -> Any:
    try:
        return rewrite(source, source if in_place else destination)
    except OSError as error:
        is_piped = isinstance(destination, str) and _streams.is_standard_output(destination)
        if is_piped and error.filename == destination and _streams.is_broken_pipe(error):
            raise _streams.OutputClosedError from None
        raise


class Rewriting(_models.Command):
    rewrites = True

    def __init__(self, arguments: argparse.Namespace) -> None:
        super().__init__(arguments)
        self._idle_everywhere: dict[str | None, str] | None = None
        self._writes = arguments.in_place or arguments.output is not None
        self._changed = "changed" if self._writes else "would change"
        self._models: Counter[bool] = Counter()
        self._changes: Counter[tuple[str, str]] = Counter()

    def take(self, model: str, result: Outcome) -> None:
        arguments = self.arguments
        self._models[bool(result.changes)] += 1
        self.raise_status(int(arguments.check and bool(result.changes)))
        self._warn(model, result.notices)
        if arguments.output not in (None, "-") and _streams.is_standard_output(arguments.output):
            return
        with contextlib.redirect_stdout(sys.stderr) if arguments.output == "-" else contextlib.nullcontext():
            self._print(model, result)

    def _warn(self, model: str, notices: list[Notice]) -> None:
        idle = {}
        for text, kind, pattern in notices:
            if kind is Kind.IDLE_RULE and self.is_many:
                idle[pattern] = text
            elif kind is Kind.WARNING and self.is_many:
                _terminal.warn(f"warning: {model}: {text}")
            elif kind is not Kind.REASON:
                _terminal.warn(f"warning: {text}")
        so_far = idle if self._idle_everywhere is None else self._idle_everywhere
        self._idle_everywhere = {pattern: text for pattern, text in idle.items() if pattern in so_far}

    def _print(self, model: str, report: Outcome) -> None:
        total = _total(report)
        if self.arguments.json:
            changes = [
                {"old": old, "new": new, "count": count} for (old, new), count in report.changes.items()
            ]
            warnings = [notice.text for notice in report.notices]
            _terminal.print_json({"model": model, "changes": changes, "warnings": warnings})
        elif self.is_many:
            self._changes.update(report.changes)
            if report.changes:
                print(f"{_terminal.printable(model)}: {self._changed} {total}")
                self._print_reasons(report)
        else:
            _print_table(report.changes)
            self._print_reasons(report)
            where = _terminal.printable(self.arguments.output or model)
            end = f" in {where}" if self._writes else ". Nothing is written."
            print(f"{self._changed.capitalize()} {total}{end}")

    def _print_reasons(self, report: Outcome) -> None:
        for notice in report.notices:
            if notice.kind is Kind.REASON:
                print("  " * self.is_many + _terminal.printable(notice.text))

    def finish(self) -> list[str]:
        for warning in (self._idle_everywhere or {}).values():
            _terminal.warn(f"warning: {warning}")
        _print_table(self._changes)
        return [f"{self._models[True]:,} {self._changed}", f"{self._models[False]:,} unchanged"]


def _total(report: Outcome) -> str:
    counts = {"device": sum(report.changes.values()) - report.untied, "colocation": report.untied}
    return (
        " and ".join(_terminal.counted(count, what) for what, count in counts.items() if count) or "0 devices"
    )


def _print_table(changes: dict[tuple[str, str], int]) -> None:
    rows = [
        (_terminal.printable(old) or "(none)", _terminal.printable(new) or "(none)", f"{count:,}")
        for (old, new), count in sorted(changes.items())
    ]
    if not rows:
        return
    header = ("old name", "new name", "count")
    widths = [min(80, max(map(len, column))) for column in zip(header, *rows, strict=True)]
    line = f"{{:<{widths[0]}}}  {{:<{widths[1]}}}  {{:>{widths[2]}}}".format
    print(_terminal.paint(line(*header), "bold"))
    _terminal.print_lines(line(*row) for row in rows)
