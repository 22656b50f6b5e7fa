"""A call that returns a resource passes on what its function ties together, and what that demands."""

from collections import defaultdict

from devspec.graph._dry_run.placer.groups import Tie
from devspec.graph._dry_run.placer.placed_graph import DryRun, Failure, Node, Passage
from devspec.graph._dry_run.program.order import Carries


def join_through_call(
    run: DryRun, call: int, users: list[tuple[int, int, int]], inner: DryRun
) -> list[Failure]:
    """`inner` has the groups of the call's function."""
    groups, failures = run.groups, []
    ends = _ends_by_inner_group(run, call, users, inner)
    for (first, _), *others in ends.values():
        for node, takes_resource in others:
            (groups.join_across_edge if takes_resource else groups.join)(first, node, Tie.CALL)
    for root, ((outer, _), *_) in ends.items():
        run.passages.append(Passage(outer, Node(inner, root), call))
        demand, clash = run.rules.limit(groups.demand(outer), inner.groups.demand(root))
        groups.set_demand(outer, demand)
        if clash:
            failures.append(Failure(clash, Node(run, outer), Node(inner, root), Tie.CALL))
    return failures


def _ends_by_inner_group(
    run: DryRun, call: int, users: list[tuple[int, int, int]], inner: DryRun
) -> dict[int, list[tuple[int, bool]]]:
    """The call's producers and consumers. Each comes with whether it takes a resource from the call."""
    ends = defaultdict(list)
    for argument, (source, _) in zip(inner.arguments, run.flat.inputs(call), strict=False):
        if source:
            ends[inner.groups.root(argument)].append((source, False))
    for user, at, port in users:
        if port < len(inner.results) and inner.results[port]:
            takes_resource = run.flat.form(user).inputs[at : at + 1] == bytes([Carries.HANDLE])
            ends[inner.groups.root(inner.results[port])].append((user, takes_resource))
    return ends
