"""Makes named tuples in bulk. Inline only."""

cdef extern from *:
    """
    CYTHON_UNUSED static inline PyObject *devspec_new_record(PyObject *kind, PyObject *arguments) {
        PyObject *record = PyTuple_Type.tp_new((PyTypeObject *)kind, arguments, NULL);
        if (record) PyObject_GC_UnTrack(record);
        return record;
    }
    """
    object _new_record "devspec_new_record"(object kind, tuple arguments)


cdef inline object new_record(type kind, tuple fields):
    """`fields` must be strings, numbers and None. Those make no cycle, so the collector need not visit it.

    The collector forgets a plain tuple of them by itself, but never a named one.
    """
    return _new_record(kind, (fields,))
