"""A call that returns a resource passes on what its function ties together, and what that demands."""

from collections import defaultdict
from typing import NamedTuple

from devspec.graph._placer.groups import Groups, Tie
from devspec.graph._placer.order import Carries
from devspec.graph._placer.structure import Structure


class Passage(NamedTuple):
    """The group of `outer` has taken on the demand of the group of `inner`, in the function of `call`."""

    outer: int
    inner: int
    call: int


def join_through_call(structure: Structure, groups: Groups, call: int, callee: int) -> list[Passage]:
    """The callee's own groups must be complete."""
    ends = _ends_by_inner_group(structure, groups, call, callee)
    for (first, _), *others in ends.values():
        for row, takes_resource in others:
            (groups.join_across_edge if takes_resource else groups.join)(first, row, Tie.CALL)
    passages = [Passage(rows[0][0], inner, call) for inner, rows in ends.items()]
    for outer, inner, _ in passages:
        root = groups.root(outer)
        groups.demands[root], clash = groups.rules.limit(groups.demands[root], groups.demands[inner])
        if clash:
            groups.failures.append((clash, Tie.CALL, outer, inner))
    return passages


def _ends_by_inner_group(
    structure: Structure, groups: Groups, call: int, callee: int
) -> dict[int, list[tuple[int, bool]]]:
    """The call's producers and consumers. Each comes with whether it takes a resource from the call."""
    table, order = structure.table, structure.order
    arguments, results = structure.boundary(callee)
    ends = defaultdict(list)
    for argument, (source, _) in zip(arguments, table.inputs(call), strict=False):
        if argument and table.role(source):
            ends[groups.root(argument[0])].append((source, False))
    for user in sorted(set(order.users(call)), key=order.position):
        carried = order.forms[user].inputs
        for at, (source, port) in enumerate(table.inputs(user)):
            if source == call and port < len(results) and (result := results[port]):
                ends[groups.root(result[0])].append(
                    (user, at < len(carried) and carried[at] == Carries.HANDLE)
                )
    return ends
