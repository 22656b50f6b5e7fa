"""The binary reader's fast case: one loop over a run of plain nodes.

A node is plain if it is small, has its fields in the order in which protobuf writes them, and holds nothing
that a visitor wants but its name, op, inputs and device, and the keys of its attributes. Any other node ends
the run, and the general path then reads it or reports its fault.
"""

from devspec._native.memory cimport prefetch
from devspec._native.span cimport Span, span
from devspec.graph._wire.framing cimport SIZED, Item, after, read_item
from devspec.graph._wire.walk cimport (
    ATTRIBUTE, DEVICE, INPUT, MAX_FIELDS, NAME, OP, RUN_NODES, RUN_PARTS, Field, NodeRun,
    PlainNode, Shape, variant_for,
)

cdef enum:
    PREFETCH_DISTANCE = 2048


cdef const char* read_plain_nodes(
    const Field* field, const char* at, const char* end, NodeRun* run, int depth
) noexcept nogil:
    """Fill `run` with the nodes that start at `at`, and return their end."""
    cdef PlainNode* node = run.nodes
    cdef PlainNode* stop = node + <int>RUN_NODES
    cdef unsigned char tag = field.number << 3 | SIZED
    cdef int inputs = 0, attributes = 0
    while node < stop and at < end and <unsigned char>at[0] == tag and _read_value(at, end, &node.body):
        node.length, node.inputs_end, node.attributes_end = at + 1, inputs, attributes
        if node.body.size > LARGEST_PLAIN_NODE or not _read_node(field.shape, node, run, depth):
            break
        at, inputs, attributes = node.body.start + node.body.size, node.inputs_end, node.attributes_end
        node += 1
    run.count = node - run.nodes
    return at


cdef inline bint _read_value(const char* at, const char* end, Span* value) noexcept nogil:
    """Of a field that has a tag of one byte at `at`, and then a length of one or two."""
    if end - at < 2:
        return False
    cdef Py_ssize_t size = <unsigned char>at[1]
    if size >= 0x80:
        if end - at < 3 or <unsigned char>at[2] >= 0x80:
            return False
        size, at = size & 0x7F | <unsigned char>at[2] << 7, at + 1
    value.start, value.size = at + 2, size
    return size <= end - value.start


cdef inline bint _read_node(const Shape* shape, PlainNode* node, NodeRun* run, int depth) noexcept nogil:
    cdef const char* at = node.body.start
    cdef const char* end = at + node.body.size
    cdef const Field* field
    cdef unsigned char tag, last_tag = 0
    cdef Span value
    node.name = node.op = node.device = node.raw_device = span(at, 0)
    while at < end:
        prefetch(<const char*>(<size_t>at + PREFETCH_DISTANCE))
        tag = at[0]
        if tag & 0x87 != SIZED or tag < max(last_tag, 8) or not _read_value(at, end, &value):
            return False
        field = shape.by_number[tag >> 3]
        if not field:
            pass
        elif field.role == ATTRIBUTE:
            if not _read_attributes(field.shape, tag, &value, end, node, run, depth + 1):
                return False
        elif field.role == INPUT and node.inputs_end < RUN_PARTS:
            run.inputs[node.inputs_end] = value
            node.inputs_end += 1
            node.raw_device.start = value.start + value.size
        elif tag == last_tag:
            return False
        elif field.role == DEVICE:
            node.device, node.raw_device = value, span(at, value.start + value.size - at)
        elif field.role == OP:
            node.op, node.raw_device.start = value, value.start + value.size
        elif field.role == NAME:
            node.name, node.raw_device.start = value, value.start + value.size
        else:
            return False
        at, last_tag = value.start + value.size, tag
    return True


cdef inline bint _read_attributes(
    const Shape* entry, int tag, Span* body, const char* end, PlainNode* node, NodeRun* run, int depth
) noexcept nogil:
    """Most fields are attributes, so they have their own loop. It moves `body` on to the last in a row."""
    cdef int key_tag = entry.key_path[0] << 3 | SIZED
    cdef const char* at
    while _read_attribute(entry, key_tag, body[0], node, run, depth):
        at = body.start + body.size
        if at == end or <unsigned char>at[0] != tag:
            return True
        prefetch(<const char*>(<size_t>at + PREFETCH_DISTANCE))
        if not _read_value(at, end, body):
            break
    return False


cdef inline bint _read_attribute(
    const Shape* entry, int key_tag, Span body, PlainNode* node, NodeRun* run, int depth
) noexcept nogil:
    cdef const char* end = body.start + body.size
    cdef Span key
    if not (_read_value(body.start, end, &key) and body.start[0] == key_tag):
        return False
    cdef const Shape* variant = variant_for(entry, key)
    if not variant:
        return True
    if node.attributes_end == RUN_PARTS or not _holds_nothing(variant, key.start + key.size, end, depth):
        return False
    run.attributes[node.attributes_end].key, run.attributes[node.attributes_end].entry = key, body
    node.attributes_end += 1
    return True


cdef bint _holds_nothing(const Shape* shape, const char* at, const char* end, int depth) noexcept nogil:
    """The schema bounds the depth of this recursion."""
    cdef const Field* field
    cdef Item item
    while at < end:
        if read_item(at, end, &item, depth):
            return False
        at, field = after(&item), shape.by_number[item.number] if item.number < MAX_FIELDS else NULL
        if field and (field.role or not field.shape or item.wire_type != SIZED):
            return False
        if field and not _holds_nothing(field.shape, item.value.start, at, depth + 1):
            return False
    return True
