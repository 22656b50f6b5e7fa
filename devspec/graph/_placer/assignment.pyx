"""Gives each group a device. The first of its members to be placed decides for all."""

cimport cython
from libc.stdint cimport int32_t

from devspec._native.buffer cimport Buffer, zeroed
from devspec.graph._model.table cimport (
    CONTROL_PORT, NO_NODE, Input, first_input, first_member, name_of, node_at, node_count,
)
from devspec.graph._placer.groups cimport Groups, root_of
from devspec.graph._placer.order cimport (
    GENERATOR, IDENTITY, METADATA, Order, first_sorted, first_user, traits_of,
)
from devspec.graph._wire.walk cimport to_text

from collections import Counter

# A device is its position in the target plus one.
cdef enum:
    NOT_YET = 0
    NOWHERE = -1


cdef struct Place:
    int32_t of_node, of_group


@cython.final
cdef class Assignment:
    """`unplaced` has a row for each group that no device suits."""

    cdef Groups groups
    cdef Order order
    cdef Buffer memory
    cdef Place* places
    cdef readonly list unplaced

    def __cinit__(self, Groups groups not None, Order order not None):
        if groups.table is not order.table:
            raise ValueError("the groups are those of another table")
        self.groups, self.order, self.unplaced = groups, order, []
        self.memory = zeroed(node_count(order.table) * sizeof(Place))
        self.places = <Place*>self.memory.data

    def assign(self, int32_t scope):
        """Generators come last, so that they can join their consumers."""
        self.order.table.check_scope(scope)
        cdef int32_t* first = first_sorted(self.order, scope)
        cdef Py_ssize_t at, count = first_sorted(self.order, scope + 1) - first
        for at in range(count):
            if not traits_of(self.order, first[at]) & GENERATOR:
                self._place(first[at], self._device_of_input(first[at]))
        for at in range(count):
            if traits_of(self.order, first[at]) & GENERATOR:
                self._place(first[at], self._device_of_users(first[at]))

    cdef inline int _place(self, int32_t row, int32_t preferred) except -1:
        cdef int32_t root = root_of(self.groups, row)
        if self.places[root].of_group == NOT_YET:
            position = preferred - 1 if preferred > 0 else None
            device = self.groups.rules.choose(self.groups.demands[root], position)
            self.places[root].of_group = NOWHERE if device is None else <int32_t>device + 1
            if device is None:
                self.unplaced.append(row)
        self.places[row].of_node = self.places[root].of_group
        return 0

    cdef inline int32_t _device_of_input(self, int32_t row) except? -2:
        """A Shape prefers its input's device. So does an Identity between two nodes that ask for the same."""
        cdef int traits = traits_of(self.order, row)
        cdef Input* edge = first_input(self.order.table, row)
        cdef Py_ssize_t count = first_input(self.order.table, row + 1) - edge
        if count and traits & METADATA:
            return self.places[edge.source].of_node
        if count != 1 or not traits & IDENTITY or node_at(self.order.table, row).device:
            return NOT_YET
        cdef int32_t user = self._only_user(row), before = node_at(self.order.table, edge.source).device
        if user < 0 or node_at(self.order.table, user).device != before:
            return NOT_YET
        return self.places[edge.source].of_node

    cdef int32_t _only_user(self, int32_t row) noexcept:
        """The end of a row's only edge, NO_NODE without any, or -1. Repeated control edges are one."""
        cdef int32_t* first = first_user(self.order, row)
        cdef Py_ssize_t count = first_user(self.order, row + 1) - first
        if count <= 1:
            return first[0] if count else NO_NODE
        if first[0] != first[count - 1]:
            return -1
        cdef Input* edge = first_input(self.order.table, first[0])
        while edge < first_input(self.order.table, first[0] + 1):
            if edge.source == row and edge.port != CONTROL_PORT:
                return -1
            edge += 1
        return first[0]

    cdef inline int32_t _device_of_users(self, int32_t row) noexcept:
        """The device that all of them are on, if there is one."""
        cdef int32_t* user = first_user(self.order, row)
        cdef int32_t* end = first_user(self.order, row + 1)
        cdef int32_t device = self.places[user[0]].of_node if user < end else NOT_YET
        while user < end and self.places[user[0]].of_node == device:
            user += 1
        return device if user == end else NOT_YET

    def devices_of(self, int32_t scope, forms):
        """(row, position of its device) for each placed node of a scope that has one of `forms`."""
        self.order.table.check_scope(scope)
        cdef int32_t* first = first_member(self.order.table, scope)
        cdef Py_ssize_t at, count = first_member(self.order.table, scope + 1) - first
        return [
            (first[at], self.places[first[at]].of_node - 1)
            for at in range(count)
            if self.places[first[at]].of_node > 0 and self.order.forms[first[at]] in forms
        ]

    def top_level(self, list devices not None):
        """The names, ops and devices of the top-level nodes, which must all be placed, as three lists."""
        cdef int32_t* first = first_member(self.order.table, 0)
        cdef Py_ssize_t at, count = first_member(self.order.table, 1) - first
        ops = [to_text(self.order.table.ops.keys[at]) for at in range(self.order.table.ops.count)]
        return (
            [to_text(name_of(self.order.table, first[at])) for at in range(count)],
            [ops[node_at(self.order.table, first[at]).op] for at in range(count)],
            [devices[self.places[first[at]].of_node - 1] for at in range(count)],
        )

    def crossings(self, list devices not None):
        """The number of top-level data edges from each device to each other one."""
        cdef int32_t* row = first_member(self.order.table, 0)
        cdef int32_t source, user
        cdef Input* edge
        cdef dict counts = {}
        while row < first_member(self.order.table, 1):
            edge, user = first_input(self.order.table, row[0]), self.places[row[0]].of_node
            while edge < first_input(self.order.table, row[0] + 1):
                source = self.places[edge.source].of_node
                if source != user and source > 0 and edge.port != CONTROL_PORT:
                    pair = devices[source - 1], devices[user - 1]
                    counts[pair] = counts.get(pair, 0) + 1
                edge += 1
            row += 1
        return Counter(counts)
