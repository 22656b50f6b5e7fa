"""Reads a checkpoint's index, to learn which shards it needs and how long each must be.

The index is a sorted table, as in TensorFlow's `core/lib/io/table.cc`. Its first value is a
`BundleHeaderProto`, and each later one a `BundleEntryProto`. No byte is read twice, so the work is linear.
"""

import functools
from collections.abc import Iterator

LARGEST = 32 << 20
"""The most bytes that an index may have, also once it is decompressed. A tensor takes about fifty."""

_MAGIC = b"\x57\xfb\x80\x8b\x24\x75\x47\xdb"
_FOOTER_SIZE, _TRAILER_SIZE = 48, 5
_PLAIN, _SNAPPY = 0, 1
_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
_NUM_SHARDS = 1
_SHARD_ID, _OFFSET, _SIZE, _SLICES = 3, 4, 5, 7


class DamagedIndexError(ValueError):
    """The error for an index that TensorFlow cannot read. Its text is a clause, such as "it is empty"."""


def shard_sizes(index: bytes) -> dict[str, int]:
    """Returns the suffix of each shard that holds a tensor, with the least size that the shard must have."""
    try:
        return _shard_sizes(_entries_of_table(index))
    except IndexError:
        raise DamagedIndexError("a part of it ends too soon") from None


def _shard_sizes(entries: Iterator[tuple[int, bytes]]) -> dict[str, int]:
    key_size, header = next(entries, (1, b""))
    if key_size:
        raise DamagedIndexError("it has no header")
    count = _fields(header).get(_NUM_SHARDS, 0)
    ends: dict[int, int] = {}
    for _, value in entries:
        entry = _fields(value)
        if _SLICES in entry:  # each slice of the tensor has an entry of its own
            continue
        shard, end = entry.get(_SHARD_ID, 0), entry.get(_OFFSET, 0) + entry.get(_SIZE, 0)
        if end >= ends.get(shard, 0):
            ends[shard] = end
    return {f".data-{shard:05}-of-{count:05}": ends[shard] for shard in sorted(ends)}


def _entries_of_table(table: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields the size of each key, and its value."""
    if not table:
        raise DamagedIndexError("it is empty")
    if len(table) < _FOOTER_SIZE or not table.endswith(_MAGIC):
        raise DamagedIndexError("it is cut short, or is another kind of file")
    footer = table[-_FOOTER_SIZE:]
    _, _, at = _handle(footer, 0)  # TensorFlow never reads the first block that the footer names
    start, end, _ = _handle(footer, at)
    previous_end, room = 0, LARGEST
    for _, handle in _entries_of_block(_block(table, start, end, room)):
        start, end, _ = _handle(handle, 0)
        if start < previous_end:
            raise DamagedIndexError("its blocks overlap")
        block = _block(table, start, end, room)
        previous_end, room = end + _TRAILER_SIZE, room - len(block)
        yield from _entries_of_block(block)


def _handle(data: bytes, at: int) -> tuple[int, int, int]:
    """Returns the start and the end of the block that a `BlockHandle` names, and the handle's own end."""
    start, at = _varint(data, at)
    size, at = _varint(data, at)
    return start, start + size, at


def _block(table: bytes, start: int, end: int, room: int) -> bytes:
    """Returns the content of a block, as `ReadBlock` does. It may expand to `room` bytes."""
    if end + _TRAILER_SIZE > len(table):
        raise DamagedIndexError("a block lies past its end")
    if _checksum(table[start : end + 1]) != int.from_bytes(table[end + 1 : end + _TRAILER_SIZE], "little"):
        raise DamagedIndexError("a block fails its checksum")
    if table[end] == _PLAIN:
        return table[start:end]
    if table[end] == _SNAPPY:
        return _decompressed(table[start:end], room)
    raise DamagedIndexError("a block is compressed by an unknown method")


def _entries_of_block(block: bytes) -> Iterator[tuple[int, bytes]]:
    restarts = int.from_bytes(block[-4:], "little")
    at, end, key_size = 0, len(block) - 4 * (restarts + 1), 0
    if end < 0:
        raise DamagedIndexError("a block is malformed")
    while at < end:
        shared, at = _varint(block, at)
        unshared, at = _varint(block, at)
        value_size, at = _varint(block, at)
        at += unshared + value_size
        if shared > key_size or at > end:
            raise DamagedIndexError("a block is malformed")
        key_size = shared + unshared
        yield key_size, block[at - value_size : at]


def _fields(message: bytes) -> dict[int, int]:
    """Returns each field's value by its number. A field that is no integer has the value 0."""
    fields, at, end = {}, 0, len(message)
    while at < end:
        tag, at = _varint(message, at)
        wire_type, value = tag & 7, 0
        if wire_type == _VARINT:
            value, at = _varint(message, at)
        elif wire_type == _SIZED:
            size, at = _varint(message, at)
            at += size
        elif wire_type in (_FIXED32, _FIXED64):
            at += 4 if wire_type == _FIXED32 else 8
        else:
            raise DamagedIndexError("an entry is malformed")
        fields[tag >> 3] = value
    if at > end:
        raise DamagedIndexError("an entry is cut short")
    return fields


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Returns the number at `at`, and where it ends."""
    value = data[at]
    if value < 0x80:
        return value, at + 1
    value &= 0x7F
    for shift in range(7, 70, 7):
        at += 1
        value |= (data[at] & 0x7F) << shift
        if data[at] < 0x80:
            return value, at + 1
    raise DamagedIndexError("a number has no end")


def _decompressed(data: bytes, room: int) -> bytes:
    """Returns what a block in Snappy's raw format stands for."""
    size, at = _varint(data, 0)
    if size > room:
        raise DamagedIndexError(f"it expands past the limit of {LARGEST >> 20} MiB")
    out = bytearray()
    while at < len(data) and len(out) <= size:
        upper, kind = divmod(data[at], 4)
        width = (max(upper - 59, 0), 1, 2, 4)[kind]
        number = int.from_bytes(data[at + 1 : at + 1 + width], "little")
        at += 1 + width
        if kind == 0:  # a literal, whose length follows the tag if it is long
            length = (number if width else upper) + 1
            out += data[at : at + length]
            at += length
            continue
        length, distance = (upper % 8 + 4, upper // 8 * 256 + number) if kind == 1 else (upper + 1, number)
        if not 0 < distance <= len(out):
            raise DamagedIndexError("a compressed block is malformed")
        start = len(out) - distance
        out += (out[start : start + length] * (length // distance + 1))[:length]  # a copy may overlap itself
    if at != len(data) or len(out) != size:
        raise DamagedIndexError("a compressed block is malformed")
    return bytes(out)


def _checksum(data: bytes) -> int:
    """Returns the CRC-32C of `data`, rotated and offset as TensorFlow stores it."""
    table, crc = _crc_table(), 0xFFFFFFFF
    for byte in data:
        crc = table[crc & 0xFF ^ byte] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


@functools.cache
def _crc_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [crc >> 1 ^ 0x82F63B78 if crc & 1 else crc >> 1 for crc in table]
    return table
