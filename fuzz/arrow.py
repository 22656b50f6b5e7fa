"""The target for the Arrow reader: any offsets, views and indices, against a plain reading in Python.

An input is four bytes that choose the layout, the index type, the start of a slice and the nulls, and then
the slots, the text and the indices with a separator between them.
"""

import struct
from collections.abc import Callable
from typing import Any

from devspec import DeviceSpecError, batch
from devspec.batch._arrow.columns import Column
from testkit.arrow_producer import Producer

_SEPARATOR = b"|||"
_LAYOUTS = ("u", "U", "vu")
_INDEX_CODES = {"c": "b", "C": "B", "s": "h", "S": "H", "i": "i", "I": "I", "l": "q", "L": "Q"}
"""For each Arrow format, that of the `struct` module."""
_INDEX_FORMATS = (None, *_INDEX_CODES)
_VIEW = "i4sii"

Rows = list[bytes | None]


class _Outside(Exception):
    """An offset, a view or an index is outside its buffer."""


def _unpack(code: str, data: bytes) -> list[Any]:
    return list(struct.iter_unpack(code, data[: len(data) - len(data) % struct.calcsize(code)]))


def _cut(text: bytes, start: int, end: int) -> bytes:
    if not 0 <= start <= end <= len(text):
        raise _Outside
    return text[start:end]


class _Array:
    """An array without its first `skip` rows. The bits of `valid` repeat as its validity."""

    def __init__(self, format: str, buffers: list[bytes], count: int, skip: int, valid: int, **more: Any):
        self.positions, self.valid = range(min(skip, count), count), valid
        self.producer = Producer(
            format,
            [bytes([valid]) * ((count + 7) // 8), *buffers],
            offset=self.positions.start,
            length=len(self.positions),
            null_count=-1,
            **more,
        )

    def rows(self) -> Rows:
        return [self.row(at) if self.valid >> at % 8 & 1 else None for at in self.positions]

    def row(self, at: int) -> bytes | None:
        raise NotImplementedError


class _Strings(_Array):
    def __init__(self, format: str, slots: bytes, text: bytes, skip: int, valid: int) -> None:
        code = "i" if format == "u" else "q"
        self.offsets = [offset for (offset,) in _unpack(code, slots)] or [0]
        # The last offset is all that the interface says of the text's size, so it alone must be honest.
        self.offsets[-1] = min(self.offsets[-1], len(text))
        self.text = text[: max(self.offsets[-1], 0)]
        slots = struct.pack(f"{len(self.offsets)}{code}", *self.offsets)
        super().__init__(format, [slots, self.text], len(self.offsets) - 1, skip, valid)

    def row(self, at: int) -> bytes:
        return _cut(self.text, self.offsets[at], self.offsets[at + 1])


class _Views(_Array):
    def __init__(self, format: str, slots: bytes, text: bytes, skip: int, valid: int) -> None:
        self.slots, self.views, self.texts = slots, _unpack(_VIEW, slots), [text, text[: len(text) // 2]]
        sizes = struct.pack("2q", *map(len, self.texts))
        super().__init__(format, [slots, *self.texts, sizes], len(self.views), skip, valid)

    def row(self, at: int) -> bytes:
        size, _, buffer, start = self.views[at]
        if size <= 12:
            return _cut(self.slots[16 * at + 4 : 16 * at + 16], 0, size)
        if buffer not in (0, 1):
            raise _Outside
        return _cut(self.texts[buffer], start, start + size)


class _Dictionary(_Array):
    def __init__(self, format: str, slots: bytes, values: _Array, skip: int, valid: int) -> None:
        self.values, self.indices = values, [index for (index,) in _unpack(_INDEX_CODES[format], slots)]
        super().__init__(format, [slots], len(self.indices), skip, valid, values=values.producer)

    def rows(self) -> Rows:
        self.texts = self.values.rows()  # a malformed value is refused even if no row uses it
        return super().rows()

    def row(self, at: int) -> bytes | None:
        index: int = self.indices[at]
        if not 0 <= index < len(self.texts):
            raise _Outside
        return self.texts[index]


def _array(data: bytes) -> _Array:
    layout, index, skip, nulls = data[:4].ljust(4, b"\0")
    slots, text, indices = [*data[4:].split(_SEPARATOR, 2), b"", b""][:3]
    format, index_format = _LAYOUTS[layout % len(_LAYOUTS)], _INDEX_FORMATS[index % len(_INDEX_FORMATS)]
    kind = _Views if format == "vu" else _Strings
    if index_format is None:
        return kind(format, slots, text, skip % 16, 255 - nulls)
    values = kind(format, slots, text, skip // 16, 255 - (layout & 0xF0))
    return _Dictionary(index_format, indices, values, skip % 16, 255 - nulls)


def _name(row: bytes | None) -> str | None:
    try:
        return None if row is None else batch.canonical_names([row.decode()], errors="null")[0]
    except UnicodeDecodeError:
        return None


def arrow(data: bytes) -> None:
    array = _array(data)
    column = array.producer
    calls: list[Callable[[], object]] = [
        lambda: batch.canonical_names(column, errors="null"),
        lambda: batch.merge(column, column, errors="null"),
        lambda: batch.fields(column, errors="null")["job"],
    ]
    try:
        expected = [_name(row) for row in array.rows()]
    except _Outside:
        for call in calls if array.positions else ():  # with no rows, a dictionary need not be read
            try:
                call()
            except ValueError as error:
                assert not isinstance(error, DeviceSpecError) and "is outside" in str(error)
            else:
                raise AssertionError("a malformed array was read")
        return
    names, merged, jobs = (Column(call()).to_list() for call in calls)
    assert names == merged == expected
    assert all(job is None or f"/job:{job}" in str(name) for job, name in zip(jobs, expected, strict=True))


def _seeds() -> list[bytes]:
    """Each layout with each index type: valid, and then with one slot far outside its buffer."""
    text = b"gpu/job:worker/cpu:0bad"
    seeds = []
    for far in (0, 2_000_000_000):
        views = struct.pack("i12s" + _VIEW, 3, b"gpu", 17, b"/job", 0, 3 + far)
        layouts = [*(struct.pack(f"4{code}", 0, 3 + far, 20, 23) for code in "iq"), views]
        for layout, slots in enumerate(layouts):
            for index, code in enumerate(["b", *_INDEX_CODES.values()]):
                indices = struct.pack(f"4{code}", 1, 0, 99, 1)
                # Row 2, whose index is outside the dictionary, is null in one and not in the other.
                for nulls in (0b100, 0):
                    seeds.append(bytes([layout, index, 0, nulls]) + _SEPARATOR.join([slots, text, indices]))
    return seeds


SEEDS = _seeds()
