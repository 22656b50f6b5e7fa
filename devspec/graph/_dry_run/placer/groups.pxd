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
    int32_t constraints  # an index in `ConstraintTable.by_number`; valid only in a group's root
    int32_t tied_to  # the first node that this one was grouped with; error messages use it to say why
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
    """Returns the root of a node's union-find tree, which identifies the node's colocation group.

    The loop takes under 32 steps, because a merge always puts the shallower tree under the deeper one.
    """
    while member_at(groups, node).parent:
        node = member_at(groups, node).parent
    return node
