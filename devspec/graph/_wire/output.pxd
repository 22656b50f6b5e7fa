cimport cython
from cpython.object cimport PyObject

from devspec._native.span cimport Span, put, span
from devspec.graph._wire.content cimport Content, is_ready


@cython.final
cdef class SplicedFile:
    cdef Content source
    cdef const char* copied_to  # in `source`
    cdef object write, helper
    cdef PyObject* memory  # a `bytes` that nothing else refers to, so that it can be resized
    cdef char* start
    cdef char* out
    cdef char* end

    cdef int add(self, Span data, bint may_be_unloaded) except -1
    cdef int replace(self, Py_ssize_t offset, Py_ssize_t size, Span new) except -1
    cdef object finish(self)
    cdef int _make_room(self) except -1
    cdef int _resize(self, Py_ssize_t size) except -1


cdef inline int copy_up_to(SplicedFile output, const char* end) except -1:
    cdef Span part = span(output.copied_to, end - output.copied_to)
    output.copied_to = end
    return output.add(part, True)


cdef inline int copy_and_replace(SplicedFile output, Span old, Span new) except -1:
    """Copy the source up to `old`, and add `new` in its place."""
    cdef Span kept = span(output.copied_to, old.start - output.copied_to)
    cdef char* out = output.out
    output.copied_to = old.start + old.size
    if kept.size + new.size > output.end - out or not is_ready(output.source, kept):
        output.add(kept, True)
        return output.add(new, False)
    output.out = put(put(out, kept), new)
    return 0
