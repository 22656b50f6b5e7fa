"""The structs of Arrow's C data and C stream interfaces.

Whoever holds a struct whose `release` is not NULL must call it once. A struct is moved by copying it and
setting the source's `release` to NULL. Only a parent releases its dictionary.
"""

from libc.stdint cimport int32_t, int64_t


cdef enum:
    DICTIONARY_ORDERED = 1
    NULLABLE = 2


cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags
    int64_t n_children
    ArrowSchema** children
    ArrowSchema* dictionary
    void (*release)(ArrowSchema*) noexcept nogil
    void* private_data


cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    const void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept nogil
    void* private_data


cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept nogil
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept nogil
    const char* (*get_last_error)(ArrowArrayStream*) noexcept nogil
    void (*release)(ArrowArrayStream*) noexcept nogil
    void* private_data


# A row of a string view array. A text of up to INLINE_SIZE bytes lies in place of all but `size`.
cdef struct View:
    int32_t size
    char prefix[4]
    int32_t buffer
    int32_t offset


cdef enum:
    INLINE_SIZE = 12
