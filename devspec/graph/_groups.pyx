"""Finds colocation groups, by union-find over node names.

A node is in the group of its own name and in that of each `loc:@NAME` of its `_class`, whether or not a
node has that name. Each function has names of its own.
"""

cimport cython
from libc.stdint cimport int32_t

from devspec._buffer cimport Buffer, extend
from devspec._span cimport Span, literal, span, starts_with
from devspec._table cimport Table, number_of
from devspec.graph._listing cimport Gatherer, Holder, String
from devspec.graph._walk cimport DEVICE, FUNCTION, FUNCTION_NAME, GRAPH, GROUP, NAME, NODE, OP, Role

cdef enum:
    NO_DEVICE = -1
    MIXED = -2


cdef struct Set:
    int32_t parent  # in a root, minus the size of its set
    int32_t device  # in a root: the one device of the group, NO_DEVICE or MIXED


cdef struct Node:
    int32_t group  # the root of its set, once the scope has ended
    int32_t device
    Span op


@cython.final
cdef class _Scope:
    """The nodes of a graph or function. Names are only listed here, and numbered together at the end."""

    cdef str function
    cdef Buffer nodes, names  # a Node and a Span for each node
    cdef Buffer links, targets  # a node's position and a Span for each `loc:@`

    def __cinit__(self):
        self.function = ""
        self.nodes, self.names, self.links, self.targets = Buffer(), Buffer(), Buffer(), Buffer()


cdef inline int32_t _root(Set* sets, int32_t number) noexcept:
    cdef int32_t root = number, parent
    while sets[root].parent >= 0:
        root = sets[root].parent
    while number != root:
        parent = sets[number].parent
        sets[number].parent = root
        number = parent
    return root


cdef inline void _join(Set* sets, int32_t first, int32_t second) noexcept:
    cdef int32_t large = _root(sets, first), small = _root(sets, second)
    if sets[small].parent < sets[large].parent:
        large, small = small, large
    if large != small:
        sets[large].parent += sets[small].parent
        sets[small].parent = large


cdef Buffer _form_groups(_Scope scope):
    """Give each node its `group`, and return the sets."""
    cdef Node* nodes = <Node*>scope.nodes.data
    cdef Py_ssize_t at, count = scope.nodes.size // sizeof(Node), links = scope.targets.size // sizeof(Span)
    cdef Table table = Table()
    cdef Buffer number_memory = Buffer((count + links) * sizeof(int32_t))
    cdef int32_t* numbers = <int32_t*>number_memory.data
    table.reserve(count + 1)
    table.number_all(<Span*>scope.names.data, count, numbers)
    table.number_all(<Span*>scope.targets.data, links, numbers + count)
    cdef Buffer set_memory = Buffer(table.count * sizeof(Set))
    cdef Set* sets = <Set*>set_memory.data
    cdef Set* root
    for at in range(table.count):
        sets[at].parent, sets[at].device = -1, NO_DEVICE
    for at in range(links):
        _join(sets, numbers[(<Py_ssize_t*>scope.links.data)[at]], numbers[count + at])
    for at in range(count):
        nodes[at].group = _root(sets, numbers[at])
        root = &sets[nodes[at].group]
        if nodes[at].device != NO_DEVICE:
            root.device = nodes[at].device if root.device in (NO_DEVICE, nodes[at].device) else MIXED
    return set_memory


@cython.final
cdef class GroupFinder(Gatherer):
    """`groups` gets each group whose members differ in their device, as a list of
    (function, node, op, device) with the first node for each device.
    """

    cdef list scopes
    cdef _Scope scope
    cdef Table devices
    cdef list device_names
    cdef readonly list groups

    def __cinit__(self):
        self.roles = FUNCTION_NAME | NAME | OP | DEVICE | GROUP
        self.scopes, self.devices, self.device_names, self.groups = [None], Table(), [], []

    cdef int enter(self, Role role, Span length, Py_ssize_t size) except -1:
        if role & (GRAPH | FUNCTION):
            self.scope = _Scope()
            self.scopes.append(self.scope)
        return Gatherer.enter(self, role, length, size)

    cdef int string(self, Role role, Span raw, Span plain) except -1:
        if role != FUNCTION_NAME:
            return Gatherer.string(self, role, raw, plain)
        self.scope.function = self.text(raw, plain)
        return 0

    cdef int leave(self, Role role) except -1:
        if role & (GRAPH | FUNCTION):
            self._collect(self.scopes.pop())
            self.scope = self.scopes[-1]
        return Gatherer.leave(self, role)

    cdef int finish(self, Role role, Holder* holder, String* strings, Py_ssize_t count) except -1:
        if role != NODE:
            return 0
        cdef _Scope scope = self.scope
        cdef Span group, prefix = literal("loc:@")
        cdef Py_ssize_t at
        for at in range(count):
            group = self.value(strings[at].raw, strings[at].plain)
            if starts_with(group, prefix):
                group = span(group.start + prefix.size, group.size - prefix.size)
                (<Span*>extend(scope.targets, sizeof(Span)))[0] = group
                (<Py_ssize_t*>extend(scope.links, sizeof(Py_ssize_t)))[0] = scope.nodes.size // sizeof(Node)
        cdef Span name = self.value(holder.name.raw, holder.name.plain)
        (<Span*>extend(scope.names, sizeof(Span)))[0] = name
        cdef Node* node = <Node*>extend(scope.nodes, sizeof(Node))
        cdef Span device = self.value(holder.device.raw, holder.device.plain)
        node.op = self.value(holder.op.raw, holder.op.plain)
        node.device = number_of(self.devices, device) if device.size else NO_DEVICE
        if node.device == len(self.device_names):
            self.device_names.append(self.text(device, device))
        return 0

    cdef int _collect(self, _Scope scope) except -1:
        if not scope.links.size:
            return 0
        cdef Buffer sets = _form_groups(scope)
        cdef Table pairs = Table()
        cdef Node* node
        cdef Span name
        cdef Py_ssize_t at, known
        cdef dict mixed = {}
        for at in range(<Py_ssize_t>(scope.nodes.size // sizeof(Node))):
            node, name, known = <Node*>scope.nodes.data + at, (<Span*>scope.names.data)[at], pairs.count
            if node.device == NO_DEVICE or (<Set*>sets.data)[node.group].device != MIXED:
                continue
            if number_of(pairs, span(<char*>&node.group, 2 * sizeof(int32_t))) == known:
                device = self.device_names[node.device]
                place = (scope.function, self.text(name, name), self.text(node.op, node.op), device)
                mixed.setdefault(node.group, []).append(place)
        self.groups.extend(mixed.values())
        return 0
