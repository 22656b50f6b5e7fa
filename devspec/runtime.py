"""The grammar of TensorFlow's C++ runtime (`DeviceNameUtils`), which has the last word on placement.

It is not the grammar of TensorFlow's Python side. `/job:my-job`, `GPU:0` and `/gpu:-1` pass there and fail
here; `/device:GPU` and `/task:*` do the opposite. A bad name raises `DeviceSpecError`.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from devspec import _errors
from devspec._errors import DeviceSpecError
from devspec._parse import MAX_NAME_LENGTH, DeviceSpec, canonical_name

__all__ = [
    "ParsedName",
    "are_compatible",
    "canonicalize_name",
    "host_cpu",
    "is_different_address_space",
    "is_same_address_space",
    "is_specification",
    "merge_names",
    "parse_full_name",
    "parse_local_name",
    "sort_key",
    "split_name",
]

_WORD = "[A-Za-z][A-Za-z0-9_]*"
_NUMBER = r"\*|[0-9]+"
_PART = re.compile(
    rf"/(?:job:(?P<job>\*|{_WORD})|replica:(?P<replica>{_NUMBER})|task:(?P<task>{_NUMBER})"
    rf"|device:(?P<type>\*|{_WORD})(?::(?P<id>{_NUMBER}))?"
    rf"|(?P<legacy>cpu|CPU|gpu|GPU):(?P<legacy_id>{_NUMBER}))(?=/|\Z)"
)
_LOCAL_NAME = re.compile(rf"({_WORD}):([0-9]+)")
_LARGEST_NUMBER = 2**31 - 1
_ADDRESS = ("job", "replica", "task")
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
        """The name as the runtime prints it. Unlike Python, it leaves `cpu` and `gpu` in small letters."""
        address = DeviceSpec(self.job, self.replica, self.task).to_string()
        if self.type is None:
            return address
        return f"{address}/device:{self.type}:{'*' if self.id is None else self.id}"


def parse_full_name(name: str) -> ParsedName:
    """Parse a name that starts with a slash, or is empty.

    >>> parse_full_name("/job:*/device:GPU")
    ParsedName(job=None, replica=None, task=None, type='GPU', id=None)
    """
    return ParsedName(**dict(_assignments(name)))


def parse_local_name(name: str) -> ParsedName:
    """Parse a name of the form `TYPE:N`.

    >>> parse_local_name("GPU:1").to_string()
    '/device:GPU:1'
    """
    found = _LOCAL_NAME.fullmatch(_checked(name))
    if not found:
        raise DeviceSpecError(f"{name!r} is not a local device name, which has the form TYPE:N.", name)
    return ParsedName(type=found[1], id=_number(name, "id", found[2]))


def _parse_or_none(name: str) -> ParsedName | None:
    try:
        return parse_full_name(name)
    except DeviceSpecError:
        return None


def _parse_full_or_local_name(name: str) -> ParsedName:
    return parse_local_name(name) if _LOCAL_NAME.fullmatch(_checked(name)) else parse_full_name(name)


def _checked(name: str) -> str:
    if not isinstance(name, str):
        raise _errors.wrong_type(name, "a device name (str)")
    if len(name) > MAX_NAME_LENGTH:
        raise _errors.too_long(name, MAX_NAME_LENGTH)
    return name


def _assignments(name: str) -> Iterator[tuple[str, Any]]:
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
            texts = {field: part[field] for field in _ADDRESS if part[field]}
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
    suggestion = meant if meant and meant != name and _parse_or_none(meant) is not None else None
    advice = f" Write {suggestion} instead." if suggestion else ""
    message = f"Malformed device specification '{name}'. For TensorFlow's runtime, {reason}.{advice}"
    return DeviceSpecError(message, name, suggestion)


def canonicalize_name(name: str, base: str) -> str:
    """A full or local name, with its missing fields taken from `base`, which must have all five.

    >>> canonicalize_name("GPU:1", "/job:worker/replica:0/task:2/cpu:0")
    '/job:worker/replica:0/task:2/device:GPU:1'
    """
    defaults = parse_full_name(base)
    if missing := [field for field, value in defaults._asdict().items() if value is None]:
        raise DeviceSpecError(f"The base {base!r} must be fully specified, and has no {missing[0]}.", base)
    return _overlay(defaults, _parse_full_or_local_name(name)).to_string()


def _set_fields(name: ParsedName) -> dict[str, Any]:
    return {field: value for field, value in name._asdict().items() if value is not None}


def _overlay(outer: ParsedName, inner: ParsedName) -> ParsedName:
    return outer._replace(**_set_fields(inner))


def _conflicts(first: ParsedName, second: ParsedName) -> list[str]:
    """The fields that both names set, to different values."""
    pairs = zip(ParsedName._fields, first, second, strict=True)
    return [field for field, one, other in pairs if None not in (one, other) and one != other]


def _matches(pattern: ParsedName, name: ParsedName) -> bool:
    return all(wanted in (None, value) for wanted, value in zip(pattern, name, strict=True))


def is_specification(pattern: str, name: str) -> bool:
    """Whether `name` has every field that `pattern` sets, with the same value.

    >>> is_specification("/gpu:*", "/job:worker/gpu:1")
    True
    """
    return _matches(parse_full_name(pattern), parse_full_name(name))


def are_compatible(a: str, b: str) -> bool:
    """Whether one device could match both names.

    >>> are_compatible("/job:ps", "/gpu:0"), are_compatible("/gpu:0", "/gpu:1")
    (True, False)
    """
    return not _conflicts(parse_full_name(a), parse_full_name(b))


def merge_names(a: str, b: str, on_conflict: str = "raise") -> str:
    """The fields of both names.

    Where they disagree, "keep" takes `a`'s. The other modes raise for a job, replica or task. For a type
    or id, "raise" raises, "soft" leaves it open, and "override" takes `b`'s.

    >>> merge_names("/job:ps/gpu:0", "/gpu:1", on_conflict="soft")
    '/job:ps/device:GPU:*'
    """
    if on_conflict not in ("raise", "soft", "override", "keep"):
        raise ValueError(f"on_conflict must be 'raise', 'soft', 'override' or 'keep', not {on_conflict!r}")
    first, second = parse_full_name(a), parse_full_name(b)
    if on_conflict == "keep":
        return _overlay(second, first).to_string()
    merged, conflicts = _overlay(first, second), _conflicts(first, second)
    if conflicts and (on_conflict == "raise" or conflicts[0] in _ADDRESS):
        names = f"'{first.to_string()}' and '{second.to_string()}'"
        raise DeviceSpecError(f"Cannot merge devices with incompatible {conflicts[0]}s: {names}", b)
    if conflicts and on_conflict == "soft":
        merged = merged._replace(type=None if "type" in conflicts else merged.type, id=None)
    return merged.to_string()


def is_same_address_space(a: str, b: str) -> bool:
    """Whether both names have a job, replica and task, and the same ones.

    >>> is_same_address_space("/job:w/replica:0/task:1/gpu:0", "/job:w/replica:0/task:1/cpu:0")
    True
    """
    first, second = parse_full_name(a)[:3], parse_full_name(b)[:3]
    return first == second and None not in first


def is_different_address_space(a: str, b: str) -> bool:
    """Whether the names disagree on a job, replica or task. Partial names can be neither this nor the same.

    >>> is_different_address_space("/task:0", "/task:1")
    True
    """
    return any(field in _ADDRESS for field in _conflicts(parse_full_name(a), parse_full_name(b)))


def split_name(name: str) -> tuple[str, str]:
    """The task and the local name of a device that has a type and an id.

    >>> split_name("/job:worker/task:1/gpu:0")
    ('/job:worker/task:1', 'GPU:0')
    """
    parsed = parse_full_name(name)
    if parsed.type is None or parsed.id is None:
        raise DeviceSpecError(f"Cannot split {name!r}: it needs both a device type and an id.", name)
    return parsed._replace(type=None).to_string(), f"{parsed.type}:{parsed.id}"


def host_cpu(name: str) -> str:
    """The first CPU of the same task.

    >>> host_cpu("/job:worker/gpu:3")
    '/job:worker/device:CPU:0'
    """
    return parse_full_name(name)._replace(type="CPU", id=0).to_string()


def sort_key(name: str) -> tuple[Any, ...]:
    """A key for the runtime's order: bad names first, then field by field with unset before set.

    >>> sorted(["/gpu:10", "/gpu:2", "junk"], key=sort_key)
    ['junk', '/gpu:2', '/gpu:10']
    """
    parsed = _parse_or_none(name)
    if parsed is None:
        return (0, name)
    return (1, *(() if value is None else (value,) for value in parsed))
