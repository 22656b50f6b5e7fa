"""Checks that each node's inputs name existing outputs, and have the number and types that its op takes."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, uint8_t
from libc.string cimport memcmp

from devspec._native.buffer cimport Buffer, extend
from devspec._native.span cimport span
from devspec.graph._model.table cimport CONTROL_PORT, Input, Node, NodeTable, first_input, node_at, node_count
from devspec.graph._wire.walk cimport NODE, NO_ROLE, RESULT, to_text

cdef enum:
    UNKNOWN = -1
    # Types are the numbers of TensorFlow's `DataType`, in which a reference is its base type plus 100.
    UNKNOWN_TYPE = 0
    REFERENCE = 100
    HELD = 256  # a variable's handle has the variable's type times this, added to its own type


cdef struct Run:  # neighbouring tensors of one type. It starts where the previous run ends.
    int32_t end, dtype


cpdef enum Miswiring:
    # The input names a node that does not exist.
    NO_SOURCE = 1
    # The input names an existing node, but an output which that node does not have.
    NO_OUTPUT
    # Inside a function, the input lacks the final index: it is written `split:output` and not
    # `split:output:0`. It then refers to the whole list of tensors in that output, and not to one tensor.
    WHOLE_OUTPUT
    INDEXED_ARGUMENT  # an argument of a function is written `x:0` and not `x`
    LATE_INPUT  # a data input follows a control input
    INPUT_COUNT


@cython.final
cdef class Ports:
    """The input and output tensors of an op with given attributes. Without arguments, the op is unknown.

    `inputs` has a pair for each input of the op, and `outputs` maps the name of each output to a pair. A pair
    is the number of tensors, or -1 if that is unknown, and a list of their types. A single type in the list
    holds for all the tensors. `input_count` and `output_count` are the totals, and may be -1 too.
    `held` is the type of the variable whose handle is the op's first input, or else its first output.
    """

    cdef readonly int32_t input_count, output_count
    cdef Buffer _input_runs, _output_runs
    cdef dict _outputs  # name -> (the position of its first tensor among all outputs, its number of tensors)
    cdef bytes _first_name
    cdef int32_t _first_count

    def __cinit__(self, list inputs=None, dict outputs=None, int held=UNKNOWN_TYPE):
        self._input_runs, self._output_runs = Buffer(), Buffer()
        self.input_count = self.output_count = UNKNOWN
        if inputs is None or outputs is None:
            return
        self.input_count, self.output_count, self._outputs = 0, 0, {}
        for count, dtypes in inputs:
            self.input_count = _add_runs(self._input_runs, self.input_count, count, dtypes)
        for name, (count, dtypes) in outputs.items():
            if not self._outputs:
                self._first_name, self._first_count = name.encode("utf-8", "surrogateescape"), count
            self._outputs[name] = self.output_count, count
            self.output_count = _add_runs(self._output_runs, self.output_count, count, dtypes)
        cdef Buffer runs = self._input_runs if inputs else self._output_runs
        if runs.size:
            (<Run*>runs.data).dtype += held * HELD

    cdef inline int _find(self, const char* name, int32_t port, int32_t* position) except -1:
        """Returns whether the op has an output called `name` that holds a tensor at index `port`.

        If so, `position` is set to that tensor's position among all outputs, which may be UNKNOWN.
        `name` points into an input's text, such as `output:0`, so it ends at the colon and not at a NUL.
        """
        cdef Py_ssize_t size = 0
        cdef int32_t start = 0, count = self._first_count
        while name[size] != c":":
            size += 1
        if self._first_name is None or not _spells(self._first_name, name, size):
            start, count = self._outputs.get(to_text(span(name, size)), (0, 0))
        position[0] = _after(start, port)
        return _is_within(port, count)


cdef inline int32_t _after(int32_t start, int32_t count) noexcept:
    if start < 0 or count < 0:
        return UNKNOWN
    return start + min(count, INT32_MAX - start)


cdef int32_t _add_runs(Buffer runs, int32_t start, int32_t count, list dtypes) except -2:
    """Add the types of `count` tensors that begin at position `start`. Returns the position after them."""
    cdef int32_t at, end = _after(start, count)
    if end == UNKNOWN:
        return end
    if len(dtypes) == count:
        for at in range(count):
            (<Run*>extend(runs, sizeof(Run)))[0] = Run(_after(start, at + 1), dtypes[at])
    else:
        (<Run*>extend(runs, sizeof(Run)))[0] = Run(end, dtypes[0] if len(dtypes) == 1 else UNKNOWN_TYPE)
    return end


cdef inline int _type_at(Buffer runs, int32_t position) noexcept:
    cdef Run* first = <Run*>runs.data
    cdef Py_ssize_t middle, low = 0, high = runs.size // sizeof(Run)
    if position < 0 or not high or position >= first[high - 1].end:
        return UNKNOWN_TYPE
    while first[low].end <= position:
        middle = (low + high) // 2
        if first[middle - 1].end <= position:
            low = middle
        else:
            high = middle
    return first[low].dtype


cdef inline bint _spells(bytes expected, const char* name, Py_ssize_t size) noexcept:
    return len(expected) == size and memcmp(<const char*>expected, name, size) == 0


cdef inline bint _is_within(int32_t port, int32_t count) noexcept:
    return count == UNKNOWN or port < count


def miswired(NodeTable table not None, list ports not None):
    """Returns a fault for every wrong input, not just a node's first, as loaders differ in what they refuse.

    A fault is a tuple: (node, `Miswiring`, the input's source node, output index, output name). Nodes are
    indexes in the node table. The results of functions are checked as if they were nodes. `ports` has a
    `Ports` for each distinct combination of op and attributes in the table.
    """
    _check_ports(table, ports)
    cdef Input* edge
    cdef Input* end
    cdef Node* node
    cdef int32_t row, count, expected
    cdef int fault
    cdef bint has_control, is_countable
    found = []
    for row in range(1, node_count(table)):
        node, edge, end = node_at(table, row), first_input(table, row), first_input(table, row + 1)
        count, has_control, is_countable = 0, False, True
        while edge < end:
            fault = _fault_of(node_at(table, edge.source), edge, ports)
            if edge.port == CONTROL_PORT:
                has_control = True
            elif has_control:
                fault = fault or LATE_INPUT
            else:
                count += 1
            if fault:
                found.append((row, fault, edge.source, edge.port, _output_name(edge)))
                is_countable &= fault == INDEXED_ARGUMENT  # any other wrong input may stand for a list
            edge += 1
        if is_countable and node.role == NODE:
            expected = (<Ports>ports[node.form]).input_count
            if expected != UNKNOWN and expected != count:
                found.append((row, <int>INPUT_COUNT, 0, 0, ""))
    return found


cdef inline int _fault_of(const Node* source, const Input* edge, list ports) except -1:
    """Returns the `Miswiring` of one edge, or 0 if it is sound."""
    if source.role == NO_ROLE:
        return NO_SOURCE
    if edge.port == CONTROL_PORT:
        return 0
    # `NodeTable.link` marks an input of a function that is written `NAME:PORT` with the text "::".
    cdef bint has_only_index = edge.text != NULL and edge.text[0] == c":" and edge.text[1] == c":"
    if source.role != NODE:  # an argument of a function
        if has_only_index and not edge.port:
            return INDEXED_ARGUMENT
        return NO_OUTPUT if edge.text else 0
    cdef Ports given = <Ports>ports[source.form]
    if not source.scope:
        return NO_OUTPUT if edge.text or not _is_within(edge.port, given.output_count) else 0
    if not edge.text or has_only_index:
        return NO_OUTPUT
    if edge.text[0] == c":":
        return WHOLE_OUTPUT
    cdef int32_t position
    return 0 if given._outputs is None or given._find(edge.text, edge.port, &position) else NO_OUTPUT


def mistyped(NodeTable table not None, list ports not None, bytes declared not None):
    """Returns each node's first input whose type the node does not take, by TensorFlow's `TypesCompatible`.

    Each is a tuple: (node, position of the input, source node, type given, type taken). The results of
    functions are checked as if they were nodes, except that a reference never fits one. `declared` has a byte
    for each row of the table, which for a function's argument or result is its type.

    If both ends of an edge know the type of the variable whose handle it carries, those types are compared
    instead, as in `ValidateVariableResourceHandle`.
    """
    _check_ports(table, ports)
    if len(declared) < node_count(table):
        raise ValueError("each row needs its declared type")
    cdef Input* first
    cdef Node* node
    cdef int32_t row, at
    cdef int given, taken
    cdef const uint8_t* types = declared
    found = []
    for row in range(1, node_count(table)):
        node, first = node_at(table, row), first_input(table, row)
        for at in range(first_input(table, row + 1) - first):
            given = _type_on(first + at, node_at(table, first[at].source), ports, types)
            if given == UNKNOWN:
                break
            taken = types[row] if node.role == RESULT else _type_at((<Ports>ports[node.form])._input_runs, at)
            if given < HELD or taken < HELD:
                given, taken = given % HELD, taken % HELD
            else:
                given, taken = given // HELD, taken // HELD
            if given == taken + REFERENCE and node.role != RESULT:
                continue
            if given != taken and UNKNOWN_TYPE not in (given, taken):
                found.append((row, at, first[at].source, given, taken))
                break
    return found


cdef inline int _type_on(const Input* edge, const Node* source, list ports, const uint8_t* types) except -2:
    """Returns the type on an edge, or UNKNOWN if the edge may not be one tensor.

    The positions of the inputs after such an edge are unknown too.
    """
    if source.role == NO_ROLE or edge.port == CONTROL_PORT:
        return UNKNOWN
    if source.role != NODE:
        return types[edge.source]
    cdef Ports given = <Ports>ports[source.form]
    cdef int32_t position = edge.port
    if source.scope:
        if not edge.text or edge.text[0] == c":":
            return UNKNOWN
        if given._outputs is None or not given._find(edge.text, edge.port, &position):
            return UNKNOWN_TYPE
    return _type_at(given._output_runs, position)


cdef int _check_ports(NodeTable table, list ports) except -1:
    if len(ports) < table.forms.count or not all([isinstance(it, Ports) for it in ports]):
        raise ValueError("each form needs its ports")
    return table.link()


cdef str _output_name(const Input* edge):
    cdef Py_ssize_t size = 0
    if not edge.text:
        return ""
    while edge.text[size] != c":":
        size += 1
    return to_text(span(edge.text, size))


def rows_of_forms(NodeTable table not None, forms):
    """Yields the nodes whose `table.form_number` is in `forms`, as indexes in the node table.

    A form number identifies one combination of op and attributes.
    """
    cdef int32_t at
    if not forms:
        return
    cdef bytes is_wanted = bytes([False] + [at in forms for at in range(1, table.forms.count)])
    for at in range(1, node_count(table)):
        if is_wanted[node_at(table, at).form]:
            yield at
