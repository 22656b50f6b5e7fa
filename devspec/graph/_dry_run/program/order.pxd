cimport cython
from libc.stdint cimport int32_t

from devspec._native.buffer cimport Buffer
from devspec.graph._model.table cimport NodeTable


# The kind of tensor that an input or an output of an op carries.
cpdef enum Carries:
    VALUE
    REF
    HANDLE  # the handle of a resource, such as a variable
    VARIANT


# The facts about an op that the placer's rules depend on, as bit flags.
cpdef enum Trait:
    MERGE = 1 << 0
    NEXT_ITERATION = 1 << 1
    EXEMPT = 1 << 2  # the op need not share a device with the resources that it takes
    DATASET = 1 << 3
    # The op is a (Stateful)PartitionedCall that returns a resource, so the placer looks inside its function.
    INSPECTED = 1 << 4
    GENERATOR = 1 << 5  # the op has no inputs, and one output that is not a ref
    MAKES_RESOURCE = 1 << 6  # the op has no inputs, and one output that is a ref or a resource
    METADATA = 1 << 7  # the op reads only the shape of its input
    IDENTITY = 1 << 8
    FORWARDS = 1 << 9  # the op may pass its inputs on unchanged
    TAKES_VARIANT = 1 << 10
    HOST_OUTPUT = 1 << 11
    HOST_LIST = 1 << 12  # the op works on a TensorList of strings or resources
    OTHER_LIST = 1 << 13
    FUNCTION = 1 << 14  # the op is the name of a function
    STATEFUL = 1 << 15  # the node runs even if nothing uses its outputs


cdef class Traits:
    # One byte for each input, holding its `Carries` value. Trailing `VALUE` bytes are left out.
    cdef readonly bytes inputs
    cdef readonly int traits


@cython.final
cdef class Order:
    cdef readonly NodeTable table
    # The cycles that sorting has found. The key is the number of a function (or of the top level), and the
    # value is one node on the cycle.
    cdef readonly dict cycles
    cdef list _forms
    cdef Buffer _sorted, _is_sorted
    # Scratch space with an int32 for each entry of the node table. Sorting and inlining both overwrite it.
    # The table also has entries for names that are referred to but belong to no node. Their value stays 0.
    cdef Buffer _numbers

    cdef int32_t* sorted_rows(self, int32_t scope) except NULL
    cdef bint _is_in_order(self, const int32_t* members, int32_t count) except -1
    cdef int32_t _sort(self, const int32_t* members, int32_t count, int32_t* out) except -1
    cdef int32_t _waits_for(self, int32_t row) except -1
    cdef int32_t _row_on_cycle(self, int32_t row, const int32_t* waiting) except -1
    cdef bint _closes_loop(self, int32_t source, int32_t user) except -1


cdef inline int32_t* numbers_of(Order order) noexcept:
    return <int32_t*>order._numbers.data
