"""The commands that take names: `name` and `merge`."""

import argparse
import io
import sys
from collections.abc import Iterable
from functools import reduce
from typing import cast

import devspec
from devspec._parse import MAX_NAME_LENGTH
from devspec.cli import _lines, _terminal


def merge(arguments: argparse.Namespace) -> None:
    _write([reduce(devspec.merge, arguments.inner, arguments.outer), "\n"])


def name(arguments: argparse.Namespace) -> None:
    if arguments.names:
        _print_names(arguments.names, (), "argument", 1, arguments.errors)
        return
    if sys.stdin is None:
        raise ValueError("no NAME is given, and standard input is closed")
    blocks = _lines.text_blocks(cast(io.BufferedIOBase, sys.stdin.buffer))
    number = 1
    # Names that are typed, or that scroll by, are progress enough.
    with _terminal.progress("reading names", not (sys.stdin.isatty() or sys.stdout.isatty())):
        for lines, remainder in _lines.line_batches(blocks, MAX_NAME_LENGTH):
            _print_names(lines, remainder, "line", number, arguments.errors)
            number += len(lines)


def _print_names(names: list[str], remainder: Iterable[str], unit: str, first: int, errors: str) -> None:
    """Print one line for each name. `remainder` is the unread rest of the last one."""
    out: list[str] = []
    try:
        for number, name in enumerate(names, first):
            try:
                result = name if unit == "line" and name.startswith("#") else _canonical(name)
            except ValueError as error:
                if errors == "raise":
                    raise ValueError(f"{unit} {number}: {error}") from None
                _terminal.warn(f"{unit} {number}: {error}")
                result = name if errors == "keep" else ""
            out += (result, "\n")
        if result is name:
            _write(out[:-1])
            out = ["\n"]
            for text in remainder:
                _write([text])
    finally:
        _write(out)
        sys.stdout.flush()


def _canonical(name: str) -> str:
    if not name.isascii() and any("\udc80" <= char <= "\udcff" for char in name):
        raise ValueError("the name is not UTF-8 text. Save it as UTF-8, or as UTF-16 with a byte-order mark.")
    return devspec.canonical_name(name)


def _write(pieces: list[str]) -> None:
    if sys.stdout.isatty():
        pieces = [piece if piece == "\n" else _terminal.printable(piece) for piece in pieces]
    sys.stdout.write("".join(pieces))
