cimport cython
from libc.stdint cimport uint64_t

from devspec._native.buffer cimport Buffer
from devspec._native.hash cimport HashKey
from devspec._native.span cimport Span
from devspec._native.table cimport Table
from devspec.graph._wire.walk cimport Visitor


@cython.final
cdef class ResourceScreen(Visitor):
    cdef Table ops
    cdef uint64_t op_bits[32]  # as a shape's `name_bits`
    cdef Py_ssize_t empty_name_ops  # how many of the first `ops` take "" for a name
    cdef bytes anonymous_name
    cdef HashKey key
    cdef Buffer hashes
    cdef bint is_in_function, has_one_in_function
    cdef Span name, op, shared_name  # of the open node
    cdef dict decoded  # by role: the owner of such a span, if the file does not spell it plainly

    cdef int _add_node(self, Span name, Span op, Span shared_name) except -1
    cdef int _add_name(self, Span name) except -1
