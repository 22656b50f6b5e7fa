cimport cython

from devspec._native.buffer cimport Buffer


@cython.final
cdef class Moves:
    cdef Buffer _moves
    cdef list _names
    cdef bint _is_sorted
    cdef Py_ssize_t _cursor

    cdef int add(self, Py_ssize_t offset, str name) except -1
    cdef str name_at(self, Py_ssize_t offset)
