"""Reads names as TensorFlow's C++ runtime does, and compares and merges what it has read."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from devspec import _errors
from devspec._errors import DeviceSpecError
from devspec._parse import MAX_NAME_LENGTH, DeviceSpec, canonical_name

_WORD = "[A-Za-z][A-Za-z0-9_]*"
_NUMBER = r"\*|[0-9]+"
_PART = re.compile(
    rf"/(?:job:(?P<job>\*|{_WORD})|replica:(?P<replica>{_NUMBER})|task:(?P<task>{_NUMBER})"
    rf"|device:(?P<type>\*|{_WORD})(?::(?P<id>{_NUMBER}))?"
    rf"|(?P<legacy>cpu|CPU|gpu|GPU):(?P<legacy_id>{_NUMBER}))(?=/|\Z)"
)
_LOCAL_NAME = re.compile(rf"({_WORD}):([0-9]+)")
_LARGEST_NUMBER = 2**31 - 1
ADDRESS = ("job", "replica", "task")
_EXPECTED = {
    "job": "a job is * or a letter followed by letters, digits and underscores",
    "replica": "a replica is * or digits",
    "task": "a task is * or digits",
}


class ParsedName(NamedTuple):
    """A name's fields. None stands for a missing field and for `*` alike.

    >>> ParsedName(job="ps", type="GPU").to_string()
    '/job:ps/device:GPU:*'
    """

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    type: str | None = None
    id: int | None = None

    def to_string(self) -> str:
        """The name as the runtime prints it. Unlike Python, it leaves `cpu` and `gpu` in small letters.

        >>> ParsedName(task=1, type="gpu", id=0).to_string()
        '/task:1/device:gpu:0'
        """
        address = DeviceSpec(self.job, self.replica, self.task).to_string()
        if self.type is None:
            return address
        return f"{address}/device:{self.type}:{'*' if self.id is None else self.id}"


ParsedName.__module__ = "devspec.runtime"  # where users import it from, and pickles too


def parse_full_name(name: str) -> ParsedName:
    """Parse a name that starts with a slash, or is empty.

    >>> parse_full_name("/job:*/device:GPU")
    ParsedName(job=None, replica=None, task=None, type='GPU', id=None)
    """
    return ParsedName(**dict(assignments(name)))


def parse_local_name(name: str) -> ParsedName:
    """Parse a name of the form `TYPE:N`.

    >>> parse_local_name("GPU:1").to_string()
    '/device:GPU:1'
    """
    found = _LOCAL_NAME.fullmatch(_checked(name))
    if not found:
        raise DeviceSpecError(f"{name!r} is not a local device name, which has the form TYPE:N.", name)
    return ParsedName(type=found[1], id=_number(name, "id", found[2]))


def parse_or_none(name: str) -> ParsedName | None:
    try:
        return parse_full_name(name)
    except DeviceSpecError:
        return None


def parse_full_or_local_name(name: str) -> ParsedName:
    return parse_local_name(name) if _LOCAL_NAME.fullmatch(_checked(name)) else parse_full_name(name)


def _checked(name: str) -> str:
    if not isinstance(name, str):
        raise _errors.wrong_type(name, "a device name (str)")
    if len(name) > MAX_NAME_LENGTH:
        raise _errors.too_long(name, MAX_NAME_LENGTH)
    return name


def assignments(name: str) -> Iterator[tuple[str, Any]]:
    """Each field that a full name sets or, with None, unsets, in the order written."""
    at = 1 if _checked(name) == "/" else 0
    while at < len(name):
        part = _PART.match(name, at)
        if not part:
            raise _malformed(name, at)
        at = part.end()
        if part["legacy"] or part["type"]:
            texts = {"type": part["type"] or part["legacy"].upper(), "id": part["id"] or part["legacy_id"]}
        else:
            texts = {field: part[field] for field in ADDRESS if part[field]}
        for field, text in texts.items():
            if text in (None, "*"):
                yield field, None
            else:
                yield field, text if field in ("job", "type") else _number(name, field, text)


def _number(name: str, field: str, digits: str) -> int:
    if int(digits) > _LARGEST_NUMBER:
        raise DeviceSpecError(f"The {field} of {name!r} is over the limit of {_LARGEST_NUMBER:,}.", name)
    return int(digits)


def _malformed(name: str, at: int) -> DeviceSpecError:
    slash, part = (name[at], name[at + 1 :].partition("/")[0])
    if slash != "/":
        reason = "a full name starts with a slash"
    elif not part:
        reason = "it has a slash with nothing after it"
    else:
        expected = _EXPECTED.get(part.partition(":")[0], "a device is /device:TYPE:N, where N is * or digits")
        reason = f"it cannot read {'/' + part!r}: {expected}"
    try:
        meant: str | None = canonical_name(name)
    except DeviceSpecError as error:
        meant = error.suggestion
    suggestion = meant if meant and meant != name and parse_or_none(meant) is not None else None
    advice = f" Write {suggestion} instead." if suggestion else ""
    message = f"Malformed device specification '{name}'. For TensorFlow's runtime, {reason}.{advice}"
    return DeviceSpecError(message, name, suggestion)


def set_fields(name: ParsedName) -> dict[str, Any]:
    return {field: value for field, value in name._asdict().items() if value is not None}


def overlay(outer: ParsedName, inner: ParsedName) -> ParsedName:
    return outer._replace(**set_fields(inner))


def conflicts(first: ParsedName, second: ParsedName) -> list[str]:
    """The fields that both names set, to different values."""
    pairs = zip(ParsedName._fields, first, second, strict=True)
    return [field for field, one, other in pairs if None not in (one, other) and one != other]


def matches(pattern: ParsedName, name: ParsedName) -> bool:
    return all(wanted in (None, value) for wanted, value in zip(pattern, name, strict=True))
