"""A cache of a Python function's results, fast enough for a Cython loop to consult for every node."""

cimport cython
from libc.stdint cimport int32_t


@cython.final
cdef class PairCache:
    """Remembers what a Python function returns for each pair of integers.

    `function` returns an integer, or a tuple of an integer and a `FailureKind`.
    """

    def __cinit__(self, function):
        self._function, self._answers = function, {}

    cdef Answer* _fill(self, Answer* slot, int32_t first, int32_t second) except NULL:
        pair = first, second
        answer = self._answers.get(pair)
        if answer is None:
            answer = self._answers[pair] = self._function(first, second)
        slot.value, slot.failure_kind = answer if type(answer) is tuple else (answer, 0)
        slot.first, slot.second, slot.is_set = first, second, True
        return slot
