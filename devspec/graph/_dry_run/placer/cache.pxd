cimport cython
from libc.stdint cimport int32_t, uint32_t

cdef enum:
    SLOTS = 256


cdef struct Answer:
    int32_t first, second
    int32_t value, failure_kind
    bint is_set


@cython.final
cdef class PairCache:
    cdef object _function
    cdef dict _answers
    cdef Answer _recent[<int>SLOTS]

    cdef Answer* _fill(self, Answer* slot, int32_t first, int32_t second) except NULL


cdef inline Answer* ask(PairCache cache, int32_t first, int32_t second) except NULL:
    """Returns `function(first, second)` for the Python function that `cache` wraps, computing it only once.

    The pointer is valid until the next `ask`.
    """
    cdef Answer* slot = &cache._recent[(<uint32_t>first * 37 + <uint32_t>second) % SLOTS]
    if slot.is_set and slot.first == first and slot.second == second:
        return slot
    return cache._fill(slot, first, second)
