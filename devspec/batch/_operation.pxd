cimport cython

from devspec._parse cimport DeviceSpec, Fields


@cython.final
cdef class Operation:
    cdef DeviceSpec outer, inner
    cdef readonly bint raises, keeps

    cdef DeviceSpec apply(self, object device, Py_ssize_t row)
    cdef void apply_plain(self, Fields* fields) noexcept nogil
