cimport cython
from libc.stdint cimport uint64_t

from devspec._native.buffer cimport Buffer
from devspec._native.hash cimport HashKey
from devspec._native.span cimport Span, bytes_span, literal
from devspec._native.table cimport Table
from devspec.graph._wire.walk cimport NAME, OP, NodeRun, Reader, Role, name_bit


@cython.final
cdef class ResourceScreen:
    cdef Table ops
    cdef uint64_t op_bits[32]  # as a shape's `name_bits`
    cdef Py_ssize_t empty_name_ops  # how many of the first `ops` take "" for a name
    cdef bytes anonymous_name
    cdef HashKey key
    cdef Buffer hashes
    cdef uint64_t graph_number
    cdef bint is_in_function, has_one_in_function
    cdef Span name, op, shared_name  # of the open node
    cdef dict decoded  # by role: the owner of such a span, if the file does not spell it plainly

    cdef int add_run(self, const NodeRun* run) except -1
    cdef int add_node(self, Span name, Span op, Span shared_name) except -1
    cdef int _add_name(self, Span name) except -1


cdef inline bint may_name_one(ResourceScreen screen, Span op, Span shared_name) noexcept:
    """This rules out nearly every node without a look-up."""
    return shared_name.size or screen.op_bits[op.size & 31] & name_bit(op)


cdef inline void start_node(ResourceScreen screen) noexcept:
    screen.name = screen.op = screen.shared_name = literal("")


cdef inline int take_string(ResourceScreen screen, Reader reader, Role role, Span raw, Span plain) except -1:
    """Keep the name, the op or the `shared_name` of the open node."""
    if not plain.start:
        screen.decoded[role] = reader.decode(raw)
        plain = bytes_span(screen.decoded[role])
    if role == NAME:
        screen.name = plain
    elif role == OP:
        screen.op = plain
    else:
        screen.shared_name = plain
    return 0


cdef inline int end_node(ResourceScreen screen) except -1:
    if may_name_one(screen, screen.op, screen.shared_name):
        screen.add_node(screen.name, screen.op, screen.shared_name)
    return 0
