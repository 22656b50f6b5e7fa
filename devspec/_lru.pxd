cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from devspec._hash cimport HashKey


cdef struct Entry:
    Entry* chain  # the next entry of the same bucket
    uint64_t hash
    PyObject* key  # an exact str, owned


cdef struct Shared:
    Entry entry  # keyed by the canonical name
    PyObject* value  # owned
    Py_ssize_t spellings


cdef struct Spelling:
    Entry entry  # keyed by the name as it was written
    Shared* shared
    Spelling* newer
    Spelling* older


cdef struct Index:
    Entry** buckets
    size_t mask
    Py_ssize_t count


@cython.final
cdef class InternCache:
    cdef HashKey _key
    cdef Index _spellings, _values
    cdef Spelling _ring
    cdef Py_ssize_t _maxsize, _hits, _misses

    cdef object get(self, str spelling)
    cdef object put(self, str spelling, str canonical, object value)
    cdef tuple info(self)
    cdef int resize(self, Py_ssize_t maxsize) except -1
    cdef int clear(self) except -1
    cdef Spelling* _shrink(self, Py_ssize_t size) noexcept
