"""The edges of a graph, and the order in which TensorFlow's importer makes its nodes.

The importer always takes the ready node that comes first in the file, and the placer's answers depend on it.
"""

cimport cython
from libc.stdint cimport int32_t

from devspec._native.buffer cimport Buffer, zeroed
from devspec.graph._model.table cimport (
    CONTROL_PORT, NO_NODE, Detail, Input, NodeTable, first_detail, first_input, first_member, node_at,
    node_count,
)
from devspec.graph._wire.walk cimport GROUP, NO_ROLE

import heapq


cdef class Traits:
    """What the native loops need to know of a node's op and attributes."""

    def __cinit__(self):
        self.inputs = b""

    def __init__(self, bytes inputs not None, int traits):
        self.inputs, self.traits = inputs, traits


@cython.final
cdef class Order:
    """`forms` has a `Traits` for each of the table's forms, and one for rows without a form."""

    def __cinit__(self, NodeTable table not None, list forms not None):
        table.link()
        cdef int32_t row, count = node_count(table)
        self.table = table
        self.forms = [<Traits?>forms[node_at(table, row).form] for row in range(count)]
        self._sorted, self._positions = zeroed(count * sizeof(int32_t)), zeroed(count * sizeof(int32_t))
        self._list_users()

    cdef int _list_users(self) except -1:
        cdef int32_t row, count = node_count(self.table)
        cdef Input* edge = first_input(self.table, 1)
        self._users = Buffer((first_input(self.table, count) - edge) * sizeof(int32_t))
        self._user_ends = zeroed((count + 2) * sizeof(int32_t))
        cdef int32_t* ends = <int32_t*>self._user_ends.data
        while edge < first_input(self.table, count):
            ends[edge.source + 2] += 1
            edge += 1
        for row in range(count):
            ends[row + 2] += ends[row + 1]
        edge = first_input(self.table, 1)
        for row in range(1, count):
            while edge < first_input(self.table, row + 1):
                (<int32_t*>self._users.data)[ends[edge.source + 1]] = row
                ends[edge.source + 1] += 1
                edge += 1
        return 0

    def sort(self, int32_t scope):
        """Sort a scope, once. Returns a row on a cycle, if any. Rows after a cycle keep the file's order."""
        self.table.check_scope(scope)
        cdef int32_t* members = first_member(self.table, scope)
        cdef int32_t* out = first_sorted(self, scope)
        cdef int32_t* user
        # Until a row has its position, that holds minus the number of inputs that it still waits for.
        cdef int32_t* positions = <int32_t*>self._positions.data
        cdef int32_t at, row, done = 0, on_cycle = NO_NODE
        cdef int32_t count = first_member(self.table, scope + 1) - members
        cdef list passed_over = []  # a heap of the ready rows that come before `members[at]`
        for at in range(count):
            positions[members[at]] = -self._waits_for(members[at])
        for at in range(count):
            row = members[at] if positions[members[at]] == 0 else NO_NODE
            while row:
                out[done] = row
                done += 1
                positions[row] = done
                user = first_user(self, row)
                while user < first_user(self, row + 1):
                    if positions[user[0]] < 0 and not _closes_loop(self, row, user[0]):
                        positions[user[0]] += 1
                        if positions[user[0]] == 0 and user[0] < members[at]:
                            heapq.heappush(passed_over, user[0])
                    user += 1
                row = heapq.heappop(passed_over) if passed_over else NO_NODE
        for at in range(count if done < count else 0):
            if positions[members[at]] < 0:
                on_cycle = on_cycle or self._row_on_cycle(members[at])
                out[done] = members[at]
                done += 1
                positions[members[at]] = done
        return on_cycle

    cdef int32_t _waits_for(self, int32_t row) except -1:
        """The Merge of a loop waits only for its control inputs and for one of the others."""
        cdef Input* edge = first_input(self.table, row)
        cdef int32_t inputs = 0, controls = 0
        cdef bint is_loop = False
        while edge < first_input(self.table, row + 1):
            if _closes_loop(self, edge.source, row):
                is_loop = True
            elif node_at(self.table, edge.source).role != NO_ROLE:
                inputs += 1
                controls += edge.port == CONTROL_PORT
            edge += 1
        return min(inputs, controls + 1) if is_loop else inputs

    cdef int32_t _row_on_cycle(self, int32_t row) except -1:
        """Each row that still waits does so for another, so following them must come round."""
        cdef set seen = set()
        cdef Input* edge
        while row not in seen:
            seen.add(row)
            edge = first_input(self.table, row)
            while position_of(self, edge.source) >= 0 or _closes_loop(self, edge.source, row):
                edge += 1
            row = edge.source
        return row

    def users(self, int32_t row):
        self.table.checked(row)
        cdef int32_t* first = first_user(self, row)
        return [first[at] for at in range(first_user(self, row + 1) - first)]

    def position(self, int32_t row):
        self.table.checked(row)
        return position_of(self, row)

    def missing_inputs(self):
        """The scope and row of each name that an input has, and no node."""
        cdef int32_t row
        return [
            (node_at(self.table, row).scope, row)
            for row in range(1, node_count(self.table))
            if node_at(self.table, row).role == NO_ROLE and first_user(self, row) < first_user(self, row + 1)
        ]

    def missing_classes(self):
        """(row, named row) for each `_class` entry of the top level that names no node."""
        cdef int32_t row
        cdef Detail* detail = first_detail(self.table, 1)
        found = []
        for row in range(1, node_count(self.table)):
            while detail < first_detail(self.table, row + 1):
                if detail.role == GROUP and node_at(self.table, detail.extra).role == NO_ROLE:
                    if not node_at(self.table, row).scope:
                        found.append((row, detail.extra))
                detail += 1
        return found

    def forms_in(self, int32_t scope):
        self.table.check_scope(scope)
        cdef int32_t* first = first_member(self.table, scope)
        cdef Py_ssize_t at, count = first_member(self.table, scope + 1) - first
        return {self.forms[first[at]] for at in range(count)}


cdef inline bint _closes_loop(Order order, int32_t source, int32_t user) except -1:
    return traits_of(order, user) & MERGE and traits_of(order, source) & NEXT_ITERATION
