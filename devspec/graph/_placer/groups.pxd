cimport cython
from libc.stdint cimport int32_t, uint8_t

from devspec._native.buffer cimport Buffer
from devspec.graph._model.table cimport NodeTable


# Why two nodes are in one group.
cpdef enum Tie:
    NO_TIE
    EDGE
    CLASS
    CALL


cdef struct Member:
    int32_t parent  # NO_NODE in a root
    int32_t tied_to  # the first node that this one was joined with, for messages
    int32_t first_in_class  # the first node that was in the class of this row's name
    uint8_t rank, tie


@cython.final
cdef class Groups:
    cdef readonly NodeTable table
    cdef readonly object rules
    cdef readonly list demands  # by row; only that of a root counts
    cdef readonly list failures
    cdef Buffer _members

    cpdef bint join(self, int32_t first, int32_t second, Tie tie, bint must=*) except -1
    cpdef int join_across_edge(self, int32_t source, int32_t user, Tie tie) except -1


cdef inline Member* member_at(Groups groups, int32_t row) noexcept:
    return <Member*>groups._members.data + row


cdef inline int32_t root_of(Groups groups, int32_t row) noexcept:
    """Union by rank keeps every path under 32 steps."""
    while member_at(groups, row).parent:
        row = member_at(groups, row).parent
    return row
