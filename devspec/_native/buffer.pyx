"""Memory that can grow without the GIL, and is freed with its owner on every path."""

cimport cython
from libc.stdlib cimport free, realloc

from devspec._native.memory cimport advise_huge_pages


@cython.final
cdef class Buffer:
    def __cinit__(self, Py_ssize_t capacity=64):
        self.reserve(max(capacity, 1))

    def __dealloc__(self):
        free(self.data)

    cdef int reserve(self, Py_ssize_t capacity) except -1 nogil:
        if capacity <= self.capacity:
            return 0
        cdef char* data = <char*>realloc(self.data, capacity)
        if not data:
            raise MemoryError
        advise_huge_pages(data, capacity)
        self.data, self.capacity = data, capacity
        return 0
