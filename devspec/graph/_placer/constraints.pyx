"""What ties the nodes of one sorted scope together. The functions are in the order in which they must run."""

from cpython.bytes cimport PyBytes_AS_STRING
from libc.stdint cimport int32_t

from devspec.graph._model.table cimport CONTROL_PORT, Detail, Input, first_detail, first_input, node_at
from devspec.graph._placer.groups cimport CLASS, EDGE, NO_TIE, Groups, Member, member_at, root_of
from devspec.graph._placer.order cimport (
    DATASET, EXEMPT, FORWARDS, HOST_LIST, HOST_OUTPUT, INSPECTED, OTHER_LIST, TAKES_VARIANT, VALUE, VARIANT,
    Order, first_sorted, form_of, position_of, traits_of,
)
from devspec.graph._wire.content cimport load
from devspec.graph._wire.walk cimport FULL_TYPE, GROUP

cdef enum:
    ANY_LIST = HOST_LIST | OTHER_LIST


cdef inline int32_t* _first_row(Groups groups, Order order, int32_t scope) except NULL:
    if groups.table is not order.table:
        raise ValueError("the groups are those of another table")
    order.table.check_scope(scope)
    return first_sorted(order, scope)


cdef inline int _carried(Order order, int32_t row, const Input* edge) except -1:
    """What an input of `row` carries. One that names no node carries nothing that matters."""
    cdef Py_ssize_t at = edge - first_input(order.table, row)
    cdef bytes inputs = form_of(order, row).inputs
    if at >= len(inputs) or edge.port == CONTROL_PORT or not position_of(order, edge.source):
        return VALUE
    return PyBytes_AS_STRING(inputs)[at]


def start_groups(Groups groups not None, Order order not None, int32_t scope):
    """Each node starts in a group of its own."""
    cdef int32_t* row = _first_row(groups, order, scope)
    cdef int32_t device, last_device = -1
    cdef dict by_form = None, by_device = {}
    while row < first_sorted(order, scope + 1):
        device, form = node_at(order.table, row[0]).device, order.forms[row[0]]
        if device != last_device:
            by_form, last_device = by_device.setdefault(device, {}), device
        started = by_form.get(form)
        if started is None:
            started = by_form[form] = groups.rules.start(device, form)
        groups.demands[row[0]], clash = <tuple>started
        if clash:
            groups.failures.append((clash, <int>NO_TIE, row[0], row[0]))
        row += 1


def join_edges(Groups groups not None, Order order not None, int32_t scope):
    """Join the ends of each edge that carries a ref, a resource or a dataset. Back edges come last."""
    cdef int32_t* row = _first_row(groups, order, scope)
    cdef Input* edge
    cdef list back_edges = []
    while row < first_sorted(order, scope + 1):
        edge = first_input(order.table, row[0])
        while edge < first_input(order.table, row[0] + 1) and form_of(order, row[0]).inputs:
            if not _ties(order, row[0], edge):
                pass
            elif position_of(order, edge.source) > position_of(order, row[0]):
                back_edges.append((edge.source, row[0]))
            else:
                groups.join_across_edge(edge.source, row[0], EDGE)
            edge += 1
        row += 1
    for source, user in back_edges:
        groups.join_across_edge(source, user, EDGE)


cdef inline bint _ties(Order order, int32_t row, const Input* edge) except -1:
    cdef int carried = _carried(order, row, edge)
    if carried == VALUE or (traits_of(order, row) | traits_of(order, edge.source)) & INSPECTED:
        return False
    if carried == VARIANT:
        return traits_of(order, row) & traits_of(order, edge.source) & DATASET != 0
    return not traits_of(order, row) & EXEMPT


def join_classes(Groups groups not None, Order order not None, int32_t scope, bint soft):
    """Each node joins the class of each name in its `_class`, and then that of its own name."""
    cdef int32_t* row = _first_row(groups, order, scope)
    cdef Detail* detail
    while row < first_sorted(order, scope + 1):
        detail = first_detail(order.table, row[0])
        while detail < first_detail(order.table, row[0] + 1):
            if detail.role == GROUP:
                _join_class(groups, row[0], member_at(groups, detail.extra), soft)
            detail += 1
        _join_class(groups, row[0], member_at(groups, row[0]), soft)
        row += 1


cdef inline int _join_class(Groups groups, int32_t row, Member* named, bint soft) except -1:
    if named.first_in_class:
        return groups.join(row, named.first_in_class, CLASS, not soft)
    named.first_in_class = row
    return 0


def keep_on_host(Groups groups not None, Order order not None, int32_t scope, is_host_type):
    """Shrink to the CPU each group that takes a variant which only the host can hold.

    `is_host_type` judges the body of an `experimental_type`. Returns the nodes that made a group shrink.
    """
    cdef int32_t* row = _first_row(groups, order, scope)
    cdef list takers = [], held = []
    cdef int traits = 0
    while row < first_sorted(order, scope + 1):
        traits |= traits_of(order, row[0])
        if traits_of(order, row[0]) & TAKES_VARIANT:
            takers.append(row[0])
        row += 1
    cdef dict lists = _lists_upstream(order, takers) if traits & HOST_LIST else {}
    for taker in takers:
        root = root_of(groups, taker)
        demand = groups.rules.on_host(groups.demands[root])
        if demand is not groups.demands[root] and (
            _forwards_host_output(order, taker, is_host_type) or _takes_host_list(order, taker, lists)
        ):
            groups.demands[root] = demand
            held.append(taker)
    return held


cdef bint _forwards_host_output(Order order, int32_t row, is_host_type) except -1:
    cdef Input* edge = first_input(order.table, row)
    while edge < first_input(order.table, row + 1) and traits_of(order, row) & FORWARDS:
        if _has_host_output(order, edge.source, is_host_type):
            return True
        edge += 1
    return False


cdef bint _has_host_output(Order order, int32_t row, is_host_type) except -1:
    cdef Detail* detail = first_detail(order.table, row)
    while detail < first_detail(order.table, row + 1):
        if detail.role == FULL_TYPE:
            load(order.table.content, detail.value)
            return is_host_type(detail.value.start[:detail.value.size])
        detail += 1
    return traits_of(order, row) & HOST_OUTPUT != 0


cdef list _variant_sources(Order order, int32_t row):
    cdef Input* first = first_input(order.table, row)
    cdef Py_ssize_t at, count = first_input(order.table, row + 1) - first
    return [first[at].source for at in range(count) if _carried(order, row, first + at) == VARIANT]


cdef dict _lists_upstream(Order order, list takers):
    """For each row, the kinds of list that are nearest to it along variant edges."""
    cdef dict lists = {}, users = {}
    cdef list pending = []
    for row in takers:
        for source in [row] if traits_of(order, row) & ANY_LIST else _variant_sources(order, row):
            users.setdefault(source, []).append(row)
            if traits_of(order, source) & ANY_LIST:
                pending.append((row, traits_of(order, source) & ANY_LIST))
    while pending:
        row, kind = pending.pop()
        if not lists.get(row, 0) & kind:
            lists[row] = lists.get(row, 0) | kind
            pending += [(user, kind) for user in users.get(row, ())]
    return lists


cdef bint _takes_host_list(Order order, int32_t row, dict lists) except -1:
    if lists.get(row) != ANY_LIST:
        return lists.get(row) == HOST_LIST
    # With both kinds upstream, TensorFlow's answer is the last list that its depth-first search meets.
    # The search takes no new edge once it has met one.
    cdef list stack = [row]
    cdef set seen = set()
    cdef int found = 0
    while stack:
        row = stack.pop()
        if row not in seen:
            seen.add(row)
            found = traits_of(order, row) & ANY_LIST or found
            if not found:
                stack += [source for source in _variant_sources(order, row) if source not in seen]
    return found == HOST_LIST
