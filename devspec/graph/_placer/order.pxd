cimport cython
from libc.stdint cimport int32_t

from devspec._native.buffer cimport Buffer
from devspec.graph._model.table cimport NodeTable, first_member


# What an input of an op takes.
cpdef enum Carries:
    VALUE
    REF
    HANDLE  # of a resource
    VARIANT


cpdef enum Trait:
    MERGE = 1 << 0
    NEXT_ITERATION = 1 << 1
    EXEMPT = 1 << 2  # its inputs tie it to nothing
    DATASET = 1 << 3
    INSPECTED = 1 << 4  # a call that returns a resource
    GENERATOR = 1 << 5  # no inputs, and one output that is no ref
    MAKES_RESOURCE = 1 << 6  # no inputs, and one output that is a ref or a resource
    METADATA = 1 << 7  # it reads only the shape of its input
    IDENTITY = 1 << 8
    FORWARDS = 1 << 9  # it passes its inputs on
    TAKES_VARIANT = 1 << 10
    HOST_OUTPUT = 1 << 11
    HOST_LIST = 1 << 12  # it works on a list of strings or resources
    OTHER_LIST = 1 << 13


cdef class Traits:
    cdef readonly bytes inputs  # what each carries; those past the end carry values
    cdef readonly int traits


@cython.final
cdef class Order:
    cdef readonly NodeTable table
    cdef readonly list forms  # by row
    cdef Buffer _sorted, _positions, _users, _user_ends

    cdef int _list_users(self) except -1
    cdef int32_t _waits_for(self, int32_t row) except -1
    cdef int32_t _row_on_cycle(self, int32_t row) except -1


cdef inline Traits form_of(Order order, int32_t row):
    return <Traits>order.forms[row]


cdef inline int traits_of(Order order, int32_t row) except -1:
    return (<Traits>order.forms[row]).traits


cdef inline int32_t* first_sorted(Order order, int32_t scope) noexcept:
    """The rows of a sorted scope end at the first of the next."""
    return <int32_t*>order._sorted.data + (first_member(order.table, scope) - first_member(order.table, 0))


cdef inline int32_t position_of(Order order, int32_t row) noexcept:
    """From 1 in its scope. A name that no node has stays at 0."""
    return (<int32_t*>order._positions.data)[row]


cdef inline int32_t* first_user(Order order, int32_t row) noexcept:
    """The consumer of each edge out of a row, in the order of the file. They end at those of the next row."""
    return <int32_t*>order._users.data + (<int32_t*>order._user_ends.data)[row]
