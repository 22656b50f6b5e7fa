"""The node table: one graph with its functions, in flat arrays that point into the file.

Besides the nodes proper, the table has a row for each argument and result of a function, and for each
variable and resource of an object graph. Rows are in the order of the file, and row 0 is empty.

A node's `form` is the set of those attributes that the caller wants for its op, as the file writes them.
Thousands of nodes share each form, so whatever depends on attributes is worked out once for each.
"""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t
from libc.string cimport memchr, memset

from devspec._native.buffer cimport Buffer, extend, zeroed
from devspec._native.span cimport Span, bytes_span, literal, load32, load64, put, span, starts_with
from devspec._native.table cimport Table, number_of
from devspec.graph._wire.content cimport load, offset_of
from devspec.graph._wire.walk cimport (
    ALWAYS_DEVICES, ARGUMENT, ARGUMENT_ATTRIBUTES, ATTRIBUTE, CALLEE, COMPILED, CONSTANT, DEVICE, ENTRY_POINT,
    FULL_TYPE, FUNCTION, FUNCTION_NAME, GRAPH, GROUP, INPUT, ITERATOR_DEVICE, KEY, MAX_DEPTH, NAME,
    NO_ROLE, NODE, OBJECT_DEVICE, OP, OWN_DEVICES, RESOURCE, RESOURCE_NAME, RESULT, SIGNATURE, TAG, VARIABLE,
    Field, Reader, Role, Visitor, to_text,
)

cdef enum:
    MEMBERS = NODE | ARGUMENT | RESULT
    ROWS = MEMBERS | VARIABLE | RESOURCE | ARGUMENT_ATTRIBUTES
    KEYED = CALLEE | RESOURCE_NAME
    MOST_CONSTANTS = 16  # of one node. The target of a remote call is a scalar, so a long list is data.
    BLOCK = 64  # names that are looked up together


@cython.final
cdef class NodeTable:
    def __cinit__(self, Reader reader not None):
        self.reader, self.content = reader, reader.content
        self.owners, self.tags, self.scope_names = [], [], [""]
        self.signatures, self.op_list, self.entry_points, self.compiled_scopes = [b""], [], [], set()
        self.repeats = []
        self._nodes, self._inputs, self._details = zeroed(sizeof(Node)), Buffer(), Buffer()
        self.ops, self.devices, self.keys, self.forms = Table(), Table(), Table(), Table(copies_keys=True)
        for table in (self.ops, self.devices, self.keys, self.forms):
            number_of(table, literal(""))

    def counts(self, frozenset sites not None):
        """(text, role, count) for the strings that hold devices. A text can come more than once."""
        cdef Buffer counts = zeroed(2 * self.devices.count * sizeof(Py_ssize_t))
        cdef Py_ssize_t* count = <Py_ssize_t*>counts.data
        cdef int32_t number
        cdef Py_ssize_t at
        for number in range(1, node_count(self)):
            count[_device_and_role(node_at(self, number))] += 1
        found = [
            (to_text(self.devices.keys[at // 2]), <int>(OBJECT_DEVICE if at % 2 else DEVICE), count[at])
            for at in range(2, 2 * self.devices.count)
            if count[at]
        ]
        cdef Detail* detail = first_detail(self, 1)
        while detail < first_detail(self, node_count(self)):
            if _holds_devices(detail, sites):
                found.append((self.detail_text(detail), <int>detail.role, 1))
            detail += 1
        return found

    def places(self, frozenset sites not None, Py_ssize_t limit, wanted=None):
        """(row, text, role, offset) for the strings that hold devices, in the order of the file.

        Of the rows' own devices, only those in `wanted` are listed, each in its first `limit` places.
        """
        cdef Buffer counts = zeroed(2 * self.devices.count * sizeof(Py_ssize_t))
        cdef Py_ssize_t* count
        cdef Node* node
        cdef Detail* detail
        cdef int32_t number
        found = []
        for number in range(1, node_count(self)):
            node = node_at(self, number)
            count = <Py_ssize_t*>counts.data + _device_and_role(node)
            if node.device and count[0] < limit:
                text = to_text(self.devices.keys[node.device])
                if wanted is None or text in wanted:
                    role = <int>(DEVICE if node.role == NODE else OBJECT_DEVICE)
                    found.append((number, text, role, node.offset))
                    count[0] += 1
                else:
                    count[0] = limit
            detail = first_detail(self, number)
            while detail < first_detail(self, number + 1):
                if _holds_devices(detail, sites):
                    found.append((number, self.detail_text(detail), <int>detail.role, detail.offset))
                detail += 1
        return found

    cdef int check_scope(self, int32_t scope) except -1:
        if not 0 <= scope < len(self.scope_names):
            raise IndexError(f"the table has no scope {scope}")
        return 0

    cdef Node* checked(self, int32_t number) except NULL:
        if not 0 < number < node_count(self):
            raise IndexError(f"the table has no row {number}")
        return node_at(self, number)

    def role(self, int32_t number):
        return <int>self.checked(number).role

    def scope(self, int32_t number):
        return self.checked(number).scope

    def name(self, int32_t number):
        self.checked(number)
        return to_text(name_of(self, number))

    def op(self, int32_t number):
        return to_text(self.ops.keys[self.checked(number).op])

    def device(self, int32_t number):
        return to_text(self.devices.keys[self.checked(number).device])

    def saved_device(self, int32_t number):
        """The name in the file, whatever `set_device` has done."""
        self.checked(number)
        return to_text(self.devices.keys[self._saved_device(number)])

    cdef inline int32_t _saved_device(self, int32_t number) noexcept:
        if self._saved is None or number * sizeof(int32_t) >= <size_t>self._saved.size:
            return node_at(self, number).device
        return (<int32_t*>self._saved.data)[number]

    def inputs(self, int32_t number):
        """The source and port of each data input."""
        self.checked(number)
        self.link()
        cdef Input* first = first_input(self, number)
        cdef Py_ssize_t at, count = first_input(self, number + 1) - first
        return [(first[at].source, first[at].port) for at in range(count) if first[at].port != CONTROL_PORT]

    def offsets(self, int32_t number, Role role):
        """Those of a row's strings of one role."""
        self.checked(number)
        cdef Detail* first = first_detail(self, number)
        cdef Py_ssize_t at, count = first_detail(self, number + 1) - first
        return [first[at].offset for at in range(count) if first[at].role == role]

    def rows(self, int roles):
        """All that have one of these roles."""
        cdef int32_t number
        return [number for number in range(1, node_count(self)) if node_at(self, number).role & roles]

    def members(self, int32_t scope, int roles):
        """The same in one scope."""
        self.check_scope(scope)
        self.link()
        cdef int32_t* first = first_member(self, scope)
        cdef Py_ssize_t at, count = first_member(self, scope + 1) - first
        return [first[at] for at in range(count) if node_at(self, first[at]).role & roles]

    def rows_of_ops(self, ops):
        cdef int32_t at
        names = [to_text(self.ops.keys[at]) for at in range(1, self.ops.count)]
        cdef bytes is_wanted = bytes([False] + [name in ops for name in names])
        if 1 not in is_wanted:
            return []
        return [at for at in range(1, node_count(self)) if is_wanted[node_at(self, at).op]]

    def strings(self, Role role):
        """(row, key of the attribute, text) for each string that is a CALLEE, or a RESOURCE_NAME."""
        cdef int32_t number
        cdef Detail* detail = first_detail(self, 1)
        found = []
        for number in range(1, node_count(self)):
            while detail < first_detail(self, number + 1):
                if detail.role == role and role & KEYED:
                    found.append((number, to_text(self.keys.keys[detail.extra]), self.detail_text(detail)))
                detail += 1
        return found

    def set_device(self, int32_t number, str name not None):
        """Change the table, not the file."""
        cdef Node* node = self.checked(number)
        cdef Py_ssize_t known = self.devices.count
        cdef int32_t row
        if self._saved is None:
            self._saved = zeroed(node_count(self) * sizeof(int32_t))
            for row in range(node_count(self)):
                (<int32_t*>self._saved.data)[row] = node_at(self, row).device
        spelled = name.encode("utf-8", "surrogateescape")
        node.device = number_of(self.devices, bytes_span(spelled))
        if node.device == known:
            self.owners.append(spelled)

    def moved_rows(self):
        """Those whose device is no longer the one in the file."""
        cdef int32_t at
        return [at for at in range(node_count(self)) if node_at(self, at).device != self._saved_device(at)]

    def offset(self, int32_t number):
        return self.checked(number).offset

    def remove_class(self, int32_t number, int32_t named):
        """Take the entries for a row out of another's `_class`. Returns their offsets in the file."""
        self.checked(number)
        cdef Detail* detail = first_detail(self, number)
        offsets = []
        while detail < first_detail(self, number + 1):
            if detail.role == GROUP and detail.extra == named:
                detail.role = NO_ROLE
                offsets.append(detail.offset)
            detail += 1
        return offsets

    def device_names(self):
        """By their number."""
        return [to_text(self.devices.keys[number]) for number in range(self.devices.count)]

    @property
    def form_count(self):
        return self.forms.count

    def form(self, int32_t number):
        """The op of a form, and the bodies of its attributes' map entries, for `Reader.parse`."""
        if not 0 < number < self.forms.count:
            raise IndexError(f"the table has no form {number}")
        cdef Span form = self.forms.keys[number]
        cdef const char* at = form.start + sizeof(int32_t)
        entries = []
        while at < form.start + form.size:
            entries.append((at + 8)[:load64(at)])
            at += 8 + load64(at)
        return to_text(self.ops.keys[load32(form.start)]), entries

    cdef str detail_text(self, const Detail* detail):
        if detail.role == CONSTANT and detail.extra:
            decoded = self.reader.decode(detail.value)
            return to_text(bytes_span(decoded))
        if detail.role == CONSTANT:
            load(self.content, detail.value)
        return to_text(detail.value)

    cdef int link(self) except -1:
        """Turn the names in inputs and in `_class` into rows. Each function has names of its own."""
        if self._members is None:
            self._sort_by_scope()
            for scope in range(len(self.scope_names)):
                self._link_scope(scope)
        return 0

    cdef int _sort_by_scope(self) except -1:
        self._members = Buffer(node_count(self) * sizeof(int32_t))
        self._member_ends = zeroed((len(self.scope_names) + 2) * sizeof(int32_t))
        cdef int32_t* ends = <int32_t*>self._member_ends.data
        cdef int32_t number, scope
        for number in range(1, node_count(self)):
            if node_at(self, number).role & MEMBERS:
                ends[node_at(self, number).scope + 2] += 1
        for scope in range(len(self.scope_names)):
            ends[scope + 2] += ends[scope + 1]
        for number in range(1, node_count(self)):
            if node_at(self, number).role & MEMBERS:
                scope = node_at(self, number).scope
                (<int32_t*>self._members.data)[ends[scope + 1]] = number
                ends[scope + 1] += 1
        return 0

    cdef int _link_scope(self, int32_t scope) except -1:
        cdef int32_t* first = first_member(self, scope)
        cdef Py_ssize_t at, count = first_member(self, scope + 1) - first
        cdef _Linker linker = _Linker(self, scope, count)
        cdef Input* edge
        cdef Detail* detail
        for at in range(count):
            if node_at(self, first[at]).role != RESULT:  # a result may be named as a node is
                linker.ask(name_of(self, first[at]), first[at], NULL)
        for at in range(count):
            edge, detail = first_input(self, first[at]), first_detail(self, first[at])
            while edge < first_input(self, first[at] + 1):
                linker.ask(_split_input(edge), NO_NODE, &edge.source)
                edge += 1
            while detail < first_detail(self, first[at] + 1):
                if detail.role == GROUP:
                    linker.ask(detail.value, NO_NODE, &detail.extra)
                detail += 1
        return linker.answer()


cdef inline Py_ssize_t _device_and_role(const Node* node) noexcept:
    return 2 * <Py_ssize_t>node.device + (node.role != NODE)


cdef inline bint _holds_devices(const Detail* detail, frozenset sites) except -1:
    if detail.role & (ITERATOR_DEVICE | CONSTANT):
        return detail.offset in sites
    return detail.role & ALWAYS_DEVICES != 0


cdef Span _split_input(Input* edge) noexcept:
    """Set the port of `^NAME`, `NAME`, `NAME:PORT` or, in a function, `NAME:OUTPUT:PORT`. Returns NAME."""
    cdef const char* end = edge.text + edge.source
    if edge.source and edge.text[0] == c"^":
        edge.port = CONTROL_PORT
        return span(edge.text + 1, edge.source - 1)
    cdef const char* colon = <const char*>memchr(edge.text, c":", edge.source)
    cdef const char* at = colon
    while colon and at < end:
        edge.port = edge.port % 100_000_000 * 10 + at[0] - c"0" if c"0" <= at[0] <= c"9" else 0
        at += 1
    return span(edge.text, (colon if colon else end) - edge.text)


@cython.final
cdef class _Linker:
    """Finds the rows of one scope's names, a block at a time so that the cache misses overlap."""

    cdef NodeTable table
    cdef int32_t scope
    cdef Table names
    cdef Buffer rows  # by the number of the name
    cdef int waiting
    cdef Span waiting_names[<int>BLOCK]
    cdef int32_t waiting_rows[<int>BLOCK]
    cdef int32_t* waiting_answers[<int>BLOCK]

    def __cinit__(self, NodeTable table, int32_t scope, Py_ssize_t count):
        self.table, self.scope, self.names, self.rows = table, scope, Table(slots_per_key=2), Buffer()
        self.names.reserve(count)

    cdef inline int ask(self, Span name, int32_t row, int32_t* answer) except -1:
        """A new name gets `row`, or for NO_NODE a new row. Any `answer` gets the name's row."""
        self.waiting_names[self.waiting], self.waiting_rows[self.waiting] = name, row
        self.waiting_answers[self.waiting] = answer
        self.waiting += 1
        return self.answer() if self.waiting == BLOCK else 0

    cdef int answer(self) except -1:
        cdef int32_t numbers[<int>BLOCK]
        cdef int32_t row
        cdef int at
        self.names.number_all(self.waiting_names, self.waiting, numbers)
        for at in range(self.waiting):
            if numbers[at] * sizeof(int32_t) == <size_t>self.rows.size:
                row = self.waiting_rows[at] or self._add_missing(self.waiting_names[at])
                (<int32_t*>extend(self.rows, sizeof(int32_t)))[0] = row
            elif self.waiting_rows[at] and self.waiting_names[at].size:
                self.table.repeats.append(self.waiting_rows[at])
            if self.waiting_answers[at]:
                self.waiting_answers[at][0] = (<int32_t*>self.rows.data)[numbers[at]]
        self.waiting = 0
        return 0

    cdef int32_t _add_missing(self, Span name) except -1:
        cdef Node node
        memset(&node, 0, sizeof(Node))
        node.name, node.name_size, node.scope = name.start, name.size, self.scope
        return _add_row(self.table, &node)


cdef inline int32_t _add_row(NodeTable table, Node* node) except -1:
    if max(table._nodes.size // sizeof(Node), table._inputs.size // sizeof(Input)) >= INT32_MAX // 2:
        raise MemoryError
    node.inputs_end = table._inputs.size // sizeof(Input)
    cdef int32_t inputs_start = node_at(table, node_count(table) - 1).inputs_end
    table.most_inputs = max(table.most_inputs, node.inputs_end - inputs_start)
    node.details_end = table._details.size // sizeof(Detail)
    (<Node*>extend(table._nodes, sizeof(Node)))[0] = node[0]
    return node_count(table) - 1


cdef struct Attribute:
    int32_t key
    Span entry


def tables(model, wanted_attributes=None):
    """The table of each graph of a model. Those of an event file come as it is read.

    `wanted_attributes(table, op)` gives the keys for the forms of that op's nodes. Without it, a table lacks
    all that only placement needs.
    """
    cdef _Builder builder = _Builder(wanted_attributes)
    for _ in model.steps(builder):
        builder.done.reverse()
        while builder.done:
            yield builder.done.pop()


@cython.final
cdef class _Builder(Visitor):
    cdef object wanted_attributes
    cdef list done
    cdef NodeTable table
    cdef Node open_rows[<int>MAX_DEPTH + 2]  # a variable can hold others
    cdef int depth
    cdef int32_t scope, key
    cdef Py_ssize_t constants, details_before_attribute
    cdef Buffer attributes, form
    cdef list wanted_by_op

    def __cinit__(self, wanted_attributes):
        self.done, self.wanted_attributes = [], wanted_attributes
        self.attributes, self.form = Buffer(), Buffer()
        self.roles = (
            TAG | FUNCTION_NAME | NAME | OP | INPUT | KEY | GROUP | CALLEE
            | ALWAYS_DEVICES | ITERATOR_DEVICE | CONSTANT
        )
        if wanted_attributes is not None:
            self.roles |= SIGNATURE | FULL_TYPE | COMPILED | ENTRY_POINT | RESOURCE_NAME

    cdef int enter(self, const Field* field, Span length, Span body) except -1:
        cdef Node* node
        if field.role == ATTRIBUTE:
            self.key, self.constants, self.details_before_attribute = 0, 0, self.table._details.size
        elif field.role & ROWS:
            self.depth += 1
            node = <Node*>memset(&self.open_rows[self.depth], 0, sizeof(Node))
            node.name, node.offset = literal("").start, ~offset_of(self.reader.content, body.start)
            node.role, node.scope = field.role, self.scope
            self.attributes.size = 0
        elif field.role == FUNCTION:
            self.scope = len(self.table.scope_names)
            self.table.scope_names.append("")
            self.table.signatures.append(b"")
            self.table.has_nodes = True
        elif field.role == GRAPH:
            self.table, self.wanted_by_op = NodeTable(self.reader), []
            self.table.is_trace = to_text(field.name).startswith(("partition_", "pre_", "post_"))
        return 0

    cdef int leave(self, const Field* field, Span body) except -1:
        cdef Node* node = &self.open_rows[self.depth]
        if field.role == ATTRIBUTE:
            self._end_attribute(body)
        elif field.role & ROWS:
            if field.role == NODE:
                self.table.has_nodes = True
                node.form = self._form(node.op) if self.wanted_attributes is not None else 0
            _add_row(self.table, node)
            self.depth -= 1
        elif field.role == FULL_TYPE:
            self._add_detail(FULL_TYPE, body, body, 0)
        elif field.role == SIGNATURE and self.wanted_attributes is not None:
            load(self.reader.content, body)
            if self.scope:
                self.table.signatures[self.scope] = body.start[:body.size]
            else:
                self.table.op_list.append(body.start[:body.size])
        elif field.role == FUNCTION:
            self.scope = 0
        elif field.role == GRAPH:
            self.done.append(self.table)
            self.table = None
        return 0

    cdef int string(self, const Field* field, Span raw, Span plain) except -1:
        cdef Node* node = &self.open_rows[self.depth]
        cdef Role role = field.role
        if role == CONSTANT:
            self.constants += 1
            if self.constants <= MOST_CONSTANTS:
                self._add_detail(role, raw, plain if plain.start else raw, not plain.start)
            return 0
        if not plain.start:
            self.table.owners.append(self.reader.decode(raw))
            plain = bytes_span(self.table.owners[-1])
        if role == KEY:
            self.key = number_of(self.table.keys, plain)
        elif role == INPUT:
            edge = <Input*>extend(self.table._inputs, sizeof(Input))
            edge.text, edge.source, edge.port = plain.start, min(plain.size, INT32_MAX), 0
        elif role == NAME:
            self.table.has_repeated_field |= node.name_size != 0
            node.name, node.name_size = plain.start, min(plain.size, INT32_MAX)
        elif role == OP:
            self.table.has_repeated_field |= node.op != 0
            node.op = number_of(self.table.ops, plain)
        elif role & OWN_DEVICES:
            self.table.has_repeated_field |= node.device != 0
            node.device = number_of(self.table.devices, plain)
            node.offset = offset_of(self.reader.content, raw.start)
        elif role == FUNCTION_NAME:
            self.table.scope_names[self.scope] = to_text(plain)
        elif role == TAG:
            self.table.tags.append(to_text(plain))
        elif role == ENTRY_POINT:
            self.table.entry_points.append(to_text(plain))
        elif role == RESOURCE_NAME and not plain.size:
            pass
        elif role != GROUP:
            self._add_detail(role, raw, plain, 0)
        elif starts_with(plain, literal("loc:@")):
            self._add_detail(role, raw, span(plain.start + 5, plain.size - 5), NO_NODE)
        return 0

    cdef int number(self, const Field* field, object value) except -1:
        if field.role != COMPILED or value in (0, "0", "false", "False", "f"):
            return 0
        if self.depth:
            return self._add_detail(COMPILED, span(self.reader.content.start, 0), literal(""), 0)
        self.table.compiled_scopes.add(self.scope)
        return 0

    cdef inline int _add_detail(self, Role role, Span raw, Span value, int32_t extra) except -1:
        cdef Detail* detail = <Detail*>extend(self.table._details, sizeof(Detail))
        detail.value, detail.offset = value, offset_of(self.reader.content, raw.start)
        detail.role, detail.extra = role, extra
        return 0

    cdef inline int _end_attribute(self, Span entry) except -1:
        if self.constants > MOST_CONSTANTS:
            self.table._details.size = self.details_before_attribute
        cdef Detail* detail = <Detail*>(self.table._details.data + self.details_before_attribute)
        while detail < <Detail*>(self.table._details.data + self.table._details.size):
            if detail.role & KEYED:
                detail.extra = self.key
            detail += 1
        cdef Attribute* attribute = <Attribute*>extend(self.attributes, sizeof(Attribute))
        attribute.key, attribute.entry = self.key, entry
        return 0

    cdef int32_t _form(self, int32_t op) except -1:
        """The number of the node's op and wanted attributes: the op's number, then each size and entry."""
        cdef Attribute* attributes = <Attribute*>self.attributes.data
        cdef Py_ssize_t at, count = self.attributes.size // sizeof(Attribute)
        cdef int32_t key
        cdef Span entry
        self.form.size = 0
        put(extend(self.form, sizeof(op)), span(<char*>&op, sizeof(op)))
        for key in self._wanted_keys(op):
            for at in range(count):
                if attributes[at].key == key:
                    entry = attributes[at].entry
                    load(self.reader.content, entry)
                    put(extend(self.form, sizeof(entry.size)), span(<char*>&entry.size, sizeof(entry.size)))
                    put(extend(self.form, entry.size), entry)
        return number_of(self.table.forms, span(self.form.data, self.form.size))

    cdef list _wanted_keys(self, int32_t op):
        while len(self.wanted_by_op) <= op:
            op_name = to_text(self.table.ops.keys[len(self.wanted_by_op)])
            keys = [key.encode() for key in self.wanted_attributes(self.table, op_name)]
            self.table.owners.append(keys)
            self.wanted_by_op.append([number_of(self.table.keys, bytes_span(key)) for key in keys])
        return self.wanted_by_op[op]
