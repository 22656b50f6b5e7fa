cimport cython
from libc.stdint cimport int32_t, uint8_t

from devspec._native.buffer cimport Buffer
from devspec.graph._dry_run.placer.cache cimport PairCache
from devspec.graph._dry_run.placer.flat cimport FlatGraph


# Why two nodes are in one group.
cpdef enum Tie:
    NO_TIE
    EDGE
    COLOCATION
    CALL


cdef struct GroupMember:
    int32_t parent  # the parent in the union-find tree, or NO_NODE for the root of a group
    int32_t constraints  # a number in the `ConstraintTable`; valid only in a group's root
    int32_t tied_to  # the first node that this one was joined with, for messages
    uint8_t rank, tie


@cython.final
cdef class ColocationGroups:
    cdef readonly FlatGraph flat
    cdef readonly object constraint_table
    cdef readonly list failures
    cdef PairCache _join, _across_edge
    cdef Buffer _members

    cpdef int32_t join(self, int32_t first, int32_t second, Tie tie, bint must=*, int32_t named=*) except -1
    cpdef int join_across_edge(self, int32_t source, int32_t user, Tie tie) except -1
    cdef Buffer _marks(self, nodes)


cdef inline GroupMember* member_at(ColocationGroups groups, int32_t node) noexcept:
    return <GroupMember*>groups._members.data + node


cdef inline int32_t root_of(ColocationGroups groups, int32_t node) noexcept:
    """Returns the node that stands for a node's group. Union by rank keeps the search under 32 steps."""
    while member_at(groups, node).parent:
        node = member_at(groups, node).parent
    return node
