"""The command lines that messages offer as a remedy, quoted for a POSIX shell."""

import os
import shlex

from devspec._parse import MAX_NAME_LENGTH


def quote(word: str) -> str:
    """A word from a file as one shell word. It has no control characters, so it survives a terminal."""
    if word.isprintable():
        return shlex.quote(word)
    safe = [
        chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\x{byte:02x}" for byte in _bytes(word)
    ]
    return f"$'{''.join(safe)}'"


def _bytes(word: str) -> bytes:
    return word.encode("utf-8", "surrogateescape")


def command(verb: str, path: str | None, *options: str) -> str:
    return command_for_all(verb, [] if path is None else [path], *options)


def command_for_all(verb: str, paths: list[str], *options: str) -> str:
    models = [os.path.join(".", path) if path.startswith("-") else path for path in paths]
    return " ".join(map(quote, ("devspec", verb, *(models or ["MODEL"]), *options)))


def option(flag: str, value: str) -> list[str]:
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def can_carry(word: str) -> bool:
    return "\0" not in word and len(word) <= MAX_NAME_LENGTH


def can_list(tags: list[str]) -> bool:
    """Whether `--tags` can give these."""
    return can_carry(",".join(tags)) and split_tags(",".join(tags)) == tags


def split_tags(listed: str) -> list[str]:
    return [tag.strip() for tag in listed.split(",") if tag.strip()]


def remap_command(path: str | None, pattern: str, replacement: str, *options: str) -> str:
    """A `remap`, or a `clear` if no command line can carry the pattern."""
    if not can_carry(pattern):
        return command("clear", path, *options)
    return command("remap", path, *option("--map", f"{pattern}={replacement}"), *options)
