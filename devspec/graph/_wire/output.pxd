cimport cython
from cpython.object cimport PyObject

from devspec._native.span cimport Span, put, span
from devspec.graph._wire.content cimport Content, is_ready


@cython.final
cdef class Output:
    cdef Content source
    cdef const char* copied_to  # in `source`
    cdef object write, helper
    cdef PyObject* memory  # a `bytes` that nothing else refers to, so that it can be resized
    cdef char* start
    cdef char* out
    cdef char* end

    cdef int add_in_parts(self, Span data, bint may_be_unloaded) except -1
    cdef int replace(self, Py_ssize_t offset, Py_ssize_t size, Span new) except -1
    cdef object finish(self)
    cdef int _make_room(self) except -1
    cdef int _resize(self, Py_ssize_t size) except -1


cdef inline int add(Output output, Span data) except -1:
    if data.size > output.end - output.out:
        return output.add_in_parts(data, False)
    output.out = put(output.out, data)
    return 0


cdef inline int copy_up_to(Output output, const char* end) except -1:
    cdef Span part = span(output.copied_to, end - output.copied_to)
    output.copied_to = end
    return add(output, part) if is_ready(output.source, part) else output.add_in_parts(part, True)
