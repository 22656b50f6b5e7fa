"""Takes a column from any producer of Arrow's PyCapsule interface, without copying its buffers.

The interface gives no size for most buffers, so the producer is trusted to stay inside them.
"""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport uint8_t

from devspec.batch._abi cimport DICTIONARY_ORDERED, ArrowArray, ArrowArrayStream, ArrowSchema

from devspec.batch._types import Type


@cython.final
cdef class Chunk:
    """One array of a column: strings, or the indices of a dictionary."""

    def __dealloc__(self):
        if self.array.release:
            self.array.release(&self.array)

    cdef int _open(self, str format, bint has_dictionary) except -1:
        cdef ArrowArray* array = &self.array
        if (
            array.length < 0
            or array.offset < 0
            or array.n_buffers < (2 if has_dictionary else 3)
            or (array.dictionary != NULL) != has_dictionary
            or (array.length and not array.buffers[1])
        ):
            raise ValueError("the Arrow array does not have the layout of its type")
        self.layout, self.length, self.slots = ord(format[0]), array.length, array.buffers[1]
        self.validity = <const uint8_t*>array.buffers[0] if array.null_count else NULL
        self.data = ""  # a column of empty strings need not have a data buffer
        if not has_dictionary and array.buffers[2]:
            self.data = <const char*>array.buffers[2]
        return 0

    def dictionary(self, str format not None):
        """The values of a dictionary, whose format is `format`."""
        cdef Chunk values = Chunk()
        values.array, values.owner = self.array.dictionary[0], self
        values.array.release = NULL
        values._open(format, False)
        return values

    def identity(self):
        """Equal for two live chunks only if they are the same memory."""
        # The last buffer of views has only the sizes of the others, and is made anew for each export.
        count = self.array.n_buffers - (self.layout == c"v")
        addresses = [<size_t>self.array.buffers[at] for at in range(count)]
        return self.array.offset, self.length, *addresses


def import_column(producer):
    """The type and the chunks of a column of strings."""
    if hasattr(producer, "__arrow_c_stream__"):
        capsule = producer.__arrow_c_stream__()
        return _import_stream(<ArrowArrayStream*>PyCapsule_GetPointer(capsule, "arrow_array_stream"))
    schema_capsule, array_capsule = producer.__arrow_c_array__()
    type = _read_type(<ArrowSchema*>PyCapsule_GetPointer(schema_capsule, "arrow_schema"))
    cdef ArrowArray* array = <ArrowArray*>PyCapsule_GetPointer(array_capsule, "arrow_array")
    _require_unused(array.release != NULL)
    cdef Chunk chunk = Chunk()
    chunk.array = array[0]
    array.release = NULL
    chunk._open(type.index_format or type.format, type.index_format is not None)
    return type, [chunk]


cdef int _require_unused(bint has_release) except -1:
    if not has_release:
        raise ValueError("the Arrow capsule has already been consumed")
    return 0


cdef object _read_type(const ArrowSchema* schema):
    _require_unused(schema.release != NULL)
    name = <bytes>schema.name if schema.name else b""
    if schema.dictionary:
        is_ordered = bool(schema.flags & DICTIONARY_ORDERED)
        type = Type(schema.dictionary.format.decode(), name, schema.format.decode(), is_ordered)
    else:
        type = Type(schema.format.decode(), name)
    type.require_strings()
    return type


cdef tuple _import_stream(ArrowArrayStream* stream):
    """The stream stays in its capsule, which releases it. Its arrays have lives of their own."""
    cdef ArrowSchema schema
    cdef ArrowArray array
    cdef Chunk chunk
    cdef int status
    _require_unused(stream.release != NULL)
    with nogil:
        status = stream.get_schema(stream, &schema)
    _check(stream, status)
    try:
        type = _read_type(&schema)
    finally:
        if schema.release:
            schema.release(&schema)
    chunks = []
    while True:
        chunk = Chunk()
        with nogil:
            status = stream.get_next(stream, &array)
        _check(stream, status)
        if not array.release:
            return type, chunks
        chunk.array = array
        chunk._open(type.index_format or type.format, type.index_format is not None)
        chunks.append(chunk)


cdef int _check(ArrowArrayStream* stream, int status) except -1:
    if not status:
        return 0
    cdef const char* message = stream.get_last_error(stream)
    raise OSError(status, f"the Arrow stream failed: {message.decode(errors='replace') if message else ''}")
