"""An Arrow producer made with ctypes. It needs no library, and exports whatever it is given, valid or not."""

import ctypes
from collections.abc import Sequence
from ctypes import c_char_p, c_int64, c_void_p
from typing import Any

_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_SCHEMA_NAME, _ARRAY_NAME = b"arrow_schema", b"arrow_array"  # a capsule only borrows its name
_Release = ctypes.CFUNCTYPE(None, c_void_p)
_LINKS: list[tuple[str, Any]] = [
    ("children", c_void_p),
    ("dictionary", c_void_p),
    ("release", _Release),
    ("private_data", c_void_p),
]


class _Schema(ctypes.Structure):
    _fields_ = (
        *[(name, c_char_p) for name in ("format", "name", "metadata")],
        *[(name, c_int64) for name in ("flags", "n_children")],
        *_LINKS,
    )


class _Array(ctypes.Structure):
    _fields_ = (
        *[(name, c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")],
        ("buffers", c_void_p),
        *_LINKS,
    )


# The producer owns all memory, so these only mark a struct as released.
def _release_schema(address: int) -> None:
    _Schema.from_address(address).release = _Release()


def _release_array(address: int) -> None:
    _Array.from_address(address).release = _Release()


_RELEASE_SCHEMA, _RELEASE_ARRAY = _Release(_release_schema), _Release(_release_array)


class Producer:
    """One array, which must outlive its consumers. `fields` are those of the C struct."""

    def __init__(
        self, format: str, buffers: Sequence[bytes | None], values: "Producer | None" = None, **fields: Any
    ) -> None:
        # Each buffer is a copy with no byte to spare, so that a sanitizer sees a read past its end.
        self._buffers = [
            None if data is None else (ctypes.c_char * len(data)).from_buffer_copy(data) for data in buffers
        ]
        self._addresses = (c_void_p * len(buffers))(
            *[None if data is None else ctypes.addressof(data) for data in self._buffers]
        )
        self._values, self._exports = values, list[ctypes.Structure]()
        self.schema = _Schema(format=format.encode(), release=_RELEASE_SCHEMA)
        fields = {"n_buffers": len(buffers), "buffers": ctypes.addressof(self._addresses), **fields}
        self.array = _Array(release=_RELEASE_ARRAY, **fields)
        if values:
            self.schema.dictionary = ctypes.addressof(values.schema)
            self.array.dictionary = ctypes.addressof(values.array)

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return self._export(self.schema, _SCHEMA_NAME), self._export(self.array, _ARRAY_NAME)

    def _export(self, struct: ctypes.Structure, name: bytes) -> object:
        self._exports.append(type(struct).from_buffer_copy(struct))  # the consumer moves out of it
        return _new_capsule(ctypes.addressof(self._exports[-1]), name, None)
