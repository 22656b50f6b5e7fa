"""The groups of nodes that must share a device: union-find over the rows of the node table.

`rules` says what two groups demand together, and whether they can be joined.
When a required join fails, it is added to `failures` and the groups stay apart, so that the run goes on.
"""

cimport cython
from libc.stdint cimport int32_t

from devspec._native.buffer cimport zeroed
from devspec.graph._model.table cimport Detail, NodeTable, first_detail, first_member, node_at, node_count
from devspec.graph._wire.walk cimport GROUP, NO_ROLE


@cython.final
cdef class Groups:
    def __cinit__(self, NodeTable table not None, rules):
        table.link()
        self.table, self.rules, self.failures = table, rules, []
        self._members = zeroed(node_count(table) * sizeof(Member))
        self.demands = [rules.anywhere] * node_count(table)

    def root(self, int32_t row):
        self.table.checked(row)
        return root_of(self, row)

    def tie(self, int32_t row):
        """The first node that this one was joined with, and why."""
        self.table.checked(row)
        return member_at(self, row).tied_to, member_at(self, row).tie

    cpdef bint join(self, int32_t first, int32_t second, Tie tie, bint must=True) except -1:
        self.table.checked(first)
        self.table.checked(second)
        cdef int32_t root = root_of(self, first), other = root_of(self, second)
        if root == other:
            return True
        if member_at(self, root).rank < member_at(self, other).rank:
            root, other = other, root
        demand, clash = self.rules.join(self.demands[root], self.demands[other])
        if clash and must:
            self.failures.append((clash, <int>tie, first, second))
        else:
            self.demands[root] = demand  # as in TensorFlow, the names stay merged if only the types clash
        if clash:
            return False
        member_at(self, other).parent = root
        member_at(self, root).rank += member_at(self, root).rank == member_at(self, other).rank
        _note_tie(member_at(self, first), second, tie)
        _note_tie(member_at(self, second), first, tie)
        return True

    cpdef int join_across_edge(self, int32_t source, int32_t user, Tie tie) except -1:
        self.table.checked(source)
        self.table.checked(user)
        cdef int32_t producer = root_of(self, source), consumer = root_of(self, user)
        if producer != consumer:
            demand = self.rules.across_edge(self.demands[producer], self.demands[consumer])
            if demand is not None:
                self.demands[consumer] = demand
                self.join(source, user, tie)
        return 0

    def join_named(self, int32_t scope):
        """Join each node with those that its `_class` names. Returns (row, named row) where that fails."""
        self.table.check_scope(scope)
        cdef int32_t* row = first_member(self.table, scope)
        cdef Detail* detail
        refused = []
        while row < first_member(self.table, scope + 1):
            detail = first_detail(self.table, row[0])
            while detail < first_detail(self.table, row[0] + 1):
                if detail.role == GROUP and not self.join(row[0], detail.extra, CLASS, False):
                    refused.append((row[0], detail.extra))
                detail += 1
            row += 1
        return refused

    def members(self, roots):
        """The rows of each of these groups, in the order of the file."""
        cdef dict found = {root: [] for root in roots}
        cdef int32_t row
        for row in range(1, node_count(self.table) if found else 0):
            rows = found.get(root_of(self, row))
            if rows is not None and node_at(self.table, row).role != NO_ROLE:
                rows.append(row)
        return found


cdef inline void _note_tie(Member* member, int32_t other, Tie tie) noexcept:
    if not member.tied_to:
        member.tied_to, member.tie = other, tie
