"""Lists and dicts that have their memory from the start, and yet are valid at every step. Inline only."""

from cpython.list cimport PyList_GET_SIZE, PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF

from devspec._native.memory cimport advise_huge_pages


cdef extern from "Python.h":
    ctypedef struct PyListObject:
        void** ob_item
        Py_ssize_t allocated

    void Py_SET_SIZE(PyListObject* items, Py_ssize_t size) noexcept
    # Such a dict also keeps each key's hash, so a collision does not wait for the other key's memory.
    dict dict_with_room "_PyDict_NewPresized"(Py_ssize_t room)


cdef inline list list_with_room(Py_ssize_t room):
    """Returns an empty list that can take so many items without growing."""
    cdef list items = PyList_New(room)
    Py_SET_SIZE(<PyListObject*>items, 0)
    advise_huge_pages((<PyListObject*>items).ob_item, room * sizeof(void*))
    return items


cdef inline int append(list items, object item) except -1:
    """Append to a list that no other thread has. Cython's own way is slow until half the room is used."""
    cdef Py_ssize_t size = PyList_GET_SIZE(items)
    if size == (<PyListObject*>items).allocated:
        items.append(item)
        return 0
    Py_INCREF(item)
    PyList_SET_ITEM(items, size, item)
    Py_SET_SIZE(<PyListObject*>items, size + 1)
    return 0
