"""The order in which TensorFlow's importer creates the nodes of a function, or of the top level.

Of the nodes whose inputs already exist, the importer always takes the one that comes first in the file. The
order matters because the placer's choices depend on it.
"""

cimport cython
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from devspec._native.buffer cimport Buffer, zeroed
from devspec.graph._model.table cimport (
    CONTROL_PORT, NO_NODE, Input, NodeTable, first_input, first_member, node_at,
    node_count,
)
from devspec.graph._wire.walk cimport NO_ROLE

import heapq

cdef enum:
    DONE = -1


cdef class Traits:
    """The facts about a node's op and attributes, in a compact format that the Cython code can read quickly.

    `inputs` says what kind of tensor each input carries, and `traits` holds `Trait` flags. The subclass
    `Form` computes both.
    """

    def __cinit__(self):
        self.inputs = b""

    def __init__(self, bytes inputs not None, int traits):
        self.inputs, self.traits = inputs, traits


@cython.final
cdef class Order:
    """Sorts nodes into the order in which TensorFlow's `GraphConstructor` creates them.

    Each "scope", which is the top level or one function, is sorted separately. `forms` has a `Traits` for
    each distinct combination of op and attributes in the node table.
    """

    def __cinit__(self, NodeTable table not None, list forms not None):
        table.link()
        self.table, self._forms, self.cycles = table, forms, {}
        self._sorted = Buffer(node_count(table) * sizeof(int32_t))
        self._numbers = zeroed(node_count(table) * sizeof(int32_t))
        self._is_sorted = zeroed(len(table.scope_names))

    cdef int32_t* sorted_rows(self, int32_t scope) except NULL:
        """Returns the nodes of a function (or the top level), sorted so that each follows its inputs.

        The nodes are indexes in the node table. Those on a cycle, or downstream of one, come last.
        """
        self.table.check_scope(scope)
        cdef int32_t* members = first_member(self.table, scope)
        cdef int32_t* out = <int32_t*>self._sorted.data + (members - first_member(self.table, 0))
        cdef int32_t count = first_member(self.table, scope + 1) - members
        if self._is_sorted.data[scope]:
            return out
        if self._is_in_order(members, count):
            memcpy(out, members, count * sizeof(int32_t))
        elif on_cycle := self._sort(members, count, out):
            self.cycles[scope] = on_cycle
        self._is_sorted.data[scope] = True
        return out

    cdef bint _is_in_order(self, const int32_t* members, int32_t count) except -1:
        """Whether each node already follows its inputs, as it does in most files that TensorFlow wrote."""
        cdef int32_t row
        cdef Input* edge
        for row in members[:count]:
            edge = first_input(self.table, row)
            while edge < first_input(self.table, row + 1):
                if edge.source >= row and node_at(self.table, edge.source).role != NO_ROLE:
                    if not self._closes_loop(edge.source, row):
                        return False
                edge += 1
        return True

    cdef int32_t _sort(self, const int32_t* members, int32_t count, int32_t* out) except -1:
        """Write the nodes in `members` to `out`, ordered so that each node follows its inputs.

        Returns a node that lies on a cycle, or NO_NODE if there is no cycle. `members` and `out` hold indexes
        in the node table. The working arrays instead number each node by its position in `members`, counted
        from 1.
        """
        cdef int32_t* numbers = numbers_of(self)
        cdef int32_t at, ready, user, done = 0, on_cycle = NO_NODE
        for at in range(count):
            numbers[members[at]] = at + 1
        cdef Buffer end_memory = zeroed((count + 3) * sizeof(int32_t))
        cdef int32_t* ends = <int32_t*>end_memory.data
        cdef Buffer user_memory = _list_users(self.table, members, count, numbers, ends)
        cdef int32_t* users = <int32_t*>user_memory.data
        cdef Buffer waiting_memory = zeroed((count + 1) * sizeof(int32_t))
        # For each node, the number of its inputs that are not yet in `out`, or DONE once the node itself is.
        cdef int32_t* waiting = <int32_t*>waiting_memory.data
        for at in range(count):
            waiting[at + 1] = self._waits_for(members[at])
        # A heap of the nodes that the loop below has already passed, and whose inputs have since been sorted.
        cdef list passed_over = []
        for at in range(1, count + 1):
            ready = at if waiting[at] == 0 else NO_NODE
            while ready:
                out[done], waiting[ready] = members[ready - 1], DONE
                done += 1
                for user in users[ends[ready]:ends[ready + 1]]:
                    if waiting[user] > 0 and not self._closes_loop(members[ready - 1], members[user - 1]):
                        waiting[user] -= 1
                        if waiting[user] == 0 and user < at:
                            heapq.heappush(passed_over, user)
                ready = heapq.heappop(passed_over) if passed_over else NO_NODE
        for at in range(count):
            if waiting[at + 1] > 0:
                on_cycle = on_cycle or self._row_on_cycle(members[at], waiting)
                out[done] = members[at]
                done += 1
        return on_cycle

    cdef int32_t _waits_for(self, int32_t row) except -1:
        """Returns the number of inputs that must be created before the node at `row` can be.

        The Merge of a loop waits only for its control inputs and for one data input.
        """
        cdef Input* edge = first_input(self.table, row)
        cdef int32_t inputs = 0, controls = 0
        cdef bint is_loop = False
        while edge < first_input(self.table, row + 1):
            if self._closes_loop(edge.source, row):
                is_loop = True
            elif node_at(self.table, edge.source).role != NO_ROLE:
                inputs += 1
                controls += edge.port == CONTROL_PORT
            edge += 1
        return min(inputs, controls + 1) if is_loop else inputs

    cdef int32_t _row_on_cycle(self, int32_t row, const int32_t* waiting) except -1:
        """Returns a node on a cycle, found by following unsorted inputs from `row` until a node repeats."""
        cdef set seen = set()
        cdef Input* edge
        while row not in seen:
            seen.add(row)
            edge = first_input(self.table, row)
            while waiting[numbers_of(self)[edge.source]] <= 0 or self._closes_loop(edge.source, row):
                edge += 1
            row = edge.source
        return row

    cdef inline bint _closes_loop(self, int32_t source, int32_t user) except -1:
        if not (<Traits>self._forms[node_at(self.table, user).form]).traits & MERGE:
            return False
        return (<Traits>self._forms[node_at(self.table, source).form]).traits & NEXT_ITERATION != 0

    def form(self, int32_t row):
        return self._forms[self.table.checked(row).form]


cdef Buffer _list_users(
    NodeTable table, const int32_t* members, int32_t count, const int32_t* numbers, int32_t* ends
):
    """Returns an int32 array of the nodes that consume each node's outputs, and fills `ends` to index it.

    The consumers of node `n` are `array[ends[n]:ends[n + 1]]`. Nodes are numbered by their position in
    `members`, counted from 1.
    """
    cdef int32_t at
    cdef Input* edge
    for at in range(count):
        edge = first_input(table, members[at])
        while edge < first_input(table, members[at] + 1):
            ends[numbers[edge.source] + 2] += 1
            edge += 1
    for at in range(count + 1):
        ends[at + 2] += ends[at + 1]
    cdef Buffer users = Buffer(ends[count + 2] * sizeof(int32_t))
    for at in range(count):
        edge = first_input(table, members[at])
        while edge < first_input(table, members[at] + 1):
            (<int32_t*>users.data)[ends[numbers[edge.source] + 1]] = at + 1
            ends[numbers[edge.source] + 1] += 1
            edge += 1
    return users
