"""A cache of a Python function's results, fast enough for a Cython loop to consult for every node."""

cimport cython
from libc.stdint cimport int32_t

from devspec._native.buffer cimport zeroed

cdef enum:
    FIRST_BITS = 7
    MOST_BITS = 16
    SLOTS_PER_ANSWER = 4


@cython.final
cdef class PairCache:
    """Remembers what a Python function returns for each pair of integers.

    `function` returns an integer, or a tuple of an integer and a `FailureKind`.
    """

    def __cinit__(self, function):
        self._function, self._answers = function, {}
        self._recent, self._bits = zeroed(sizeof(Answer) << FIRST_BITS), FIRST_BITS

    cdef Answer* _fill(self, int32_t first, int32_t second) except NULL:
        pair = first, second
        answer = self._answers.get(pair)
        if answer is None:
            answer = self._answers[pair] = self._function(first, second)
            if len(self._answers) * SLOTS_PER_ANSWER > 1 << self._bits and self._bits < MOST_BITS:
                self._recent = zeroed(sizeof(Answer) << (self._bits + 1))
                self._bits += 1
        cdef Answer* slot = slot_of(self, first, second)
        slot.value, slot.failure_kind = answer if type(answer) is tuple else (answer, 0)
        slot.first, slot.second, slot.is_set = first, second, True
        return slot
