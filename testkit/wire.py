"""Writes protobuf's binary format by hand, for the tests, fuzz seeds and benchmarks that need exact bytes."""

import struct


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number: int, *parts: bytes | str) -> bytes:
    body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(number << 3 | 2) + varint(len(body)) + body


def node(name: str, device: bytes | str = "", *extra: bytes, op: str = "NoOp", number: int = 1) -> bytes:
    return field(number, field(1, name), field(2, op), field(4, device) if device else b"", *extra)


def attribute(key: str, value: bytes) -> bytes:
    return field(5, field(1, key), field(2, value))


def function(name: str, *nodes: bytes) -> bytes:
    """A library with one function. Its nodes need `number=3`."""
    return field(2, field(1, field(1, field(1, name)), *nodes))


def meta_graph(graph: bytes, *extra: bytes) -> bytes:
    return field(1, field(4, "serve")) + field(2, graph) + b"".join(extra)


def saved_model(graph: bytes, *extra: bytes) -> bytes:
    return b"\x08\x01" + field(2, meta_graph(graph, *extra))


def _checksum(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def record(data: bytes) -> bytes:
    length = struct.pack("<Q", len(data))
    return length + _checksum(length) + data + _checksum(data)


def event(*fields: bytes) -> bytes:
    return record(b"\x09" + struct.pack("<d", 1.0) + b"".join(fields))
