"""Writing to people: escaping and warnings."""

import io
import sys


def prepare_output() -> None:
    """Write UTF-8 whatever the locale, and give back bytes that were not text as they came."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")


def printable(text: str) -> str:
    """`text` with everything escaped that a terminal could take for a command."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def warn(message: str) -> None:
    print(f"devspec: {printable(message)}", file=sys.stderr)
