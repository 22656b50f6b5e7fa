"""Writes the index of a checkpoint by hand, for the tests and fuzz seeds that need exact bytes."""

import struct

from testkit.wire import field, record, varint

MAGIC = b"\x57\xfb\x80\x8b\x24\x75\x47\xdb"
PLAIN, SNAPPY = b"\0", b"\1"


def pointer(data: bytes) -> bytes:
    """Returns the Git LFS pointer that stands for `data`."""
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize {len(data)}\n".encode()


def header(shards: int) -> tuple[bytes, bytes]:
    return b"", b"\x08" + varint(shards) + field(3, b"\x08\x01")


def tensor(name: bytes, shard: int, offset: int, size: int) -> tuple[bytes, bytes]:
    return name, b"\x08\x01\x18" + varint(shard) + b"\x20" + varint(offset) + b"\x28" + varint(size)


def block(*entries: tuple[bytes, bytes]) -> bytes:
    body = b"".join(b"\0" + varint(len(key)) + varint(len(value)) + key + value for key, value in entries)
    return body + struct.pack("<II", 0, 1)


def table(*blocks: bytes, method: bytes = PLAIN, repeats: int = 1) -> bytes:
    """Returns an index with these blocks, which `method` has compressed. It lists each `repeats` times."""
    data, handles = b"", []
    for each in blocks:
        handles += [(b"\xff", varint(len(data)) + varint(len(each)))] * repeats
        data += _sealed(each + method)
    listing = block(*handles)
    footer = b"\0\0" + varint(len(data)) + varint(len(listing))
    return data + _sealed(listing + PLAIN) + footer.ljust(40, b"\0") + MAGIC


def snappy(data: bytes) -> bytes:
    """Returns `data` in Snappy's raw format, with a copy for each four bytes that have come before."""
    out, at = varint(len(data)), 0
    while at < len(data):
        earlier = data.rfind(data[at : at + 4], 0, at + 3) if at + 4 <= len(data) else -1
        if earlier < 0:
            out, at = out + b"\0" + data[at : at + 1], at + 1
        elif at - earlier < 256:
            out, at = out + bytes([1, at - earlier]), at + 4
        else:
            out, at = out + struct.pack("<BH", 3 << 2 | 2, at - earlier), at + 4
    return out


def recompressed(index: bytes) -> bytes:
    """Returns a real index of one block, with that block compressed."""
    footer = index[-48:]
    # The block is followed by its trailer, and then by the first block that the footer names.
    following = footer[0] if footer[0] < 0x80 else footer[0] & 0x7F | footer[1] << 7
    return table(snappy(index[: following - 5]), method=SNAPPY)


def _sealed(data: bytes) -> bytes:
    return data + record(data)[-4:]
