"""The nodes that must move together, whichever target and loader run the model.

Each function is here once, however often it is called. A resource ties its users in every function that it
is passed to, and no device name keeps two nodes apart.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from devspec._names import LOCAL_CPU, fields_of
from devspec.graph._dry_run.placer import joins
from devspec.graph._dry_run.placer.groups import ColocationGroups, Tie
from devspec.graph._dry_run.placer.names import ANY, has_virtual_type
from devspec.graph._dry_run.placer.placer import Placer
from devspec.graph._dry_run.program.functions import Call, CallHandling, CallKind
from devspec.graph._dry_run.program.order import Carries, Trait
from devspec.graph._dry_run.program.structure import Structure
from devspec.graph._dry_run.setting import Target
from devspec.graph._model.calls import closure
from devspec.graph._wire.walk import Role

_CARRIED = {"resource": Carries.HANDLE, "variant": Carries.VARIANT}
_ON_ONE_DEVICE = (CallHandling.COMPILED, CallHandling.ONE_DEVICE)


class WholeGroups:
    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        target = Target([LOCAL_CPU, "/device:GPU:0"])
        placer = Placer(structure, target, ignored=set(structure.table.device_names()))
        inliner = placer.inliner(by_python=False)
        for scope in range(len(structure.table.scope_names)):
            inliner.add_scope(scope)
        inliner.expand(frozenset())
        self.flat, self.node_of = inliner.flat, inliner.node_of
        self.calls = {node: structure.functions.call(self.flat.row(node)) for node in self.flat.calls}
        # An op that is lowered ties none of its resources, and nor does a call that returns one.
        uncolocated = structure.made_form("StatefulPartitionedCall", "resource")
        for node, call in self.calls.items():
            if call.handling is CallHandling.LOWERED:
                self.flat.change(node, self.flat.device(node), self.flat.flags(node), uncolocated)
        self.groups = ColocationGroups(self.flat, placer.constraint_table(soft=False))
        self.bound_calls: dict[int, Call] = {}
        """Those that must be on the device of the resources that they take."""
        self._variant_takers: defaultdict[int, list[int]] = defaultdict(list)
        joins.join_edges(self.groups)
        joins.join_colocations(self.groups, False)
        for first, second in structure.resources().sharing_pairs():
            self.groups.join(self.node_of(first), self.node_of(second), Tie.COLOCATION, must=False)
        # A string that names an iterator may be fed, so any of these ops may belong with any other.
        by_name = self.flat.having({form for form in structure.forms if "StringHandle" in form.name})
        for first, second in itertools.pairwise(by_name):
            self.groups.join(first, second, Tie.COLOCATION, must=False)
        for source, port, taker, carried in list(self._passages()):
            for origin in self._origins(source, port):
                if carried == Carries.VARIANT:
                    self._variant_takers[origin].append(taker)
                else:
                    self.groups.join(origin, taker, Tie.CALL, must=False)

    def _passages(self) -> Iterator[tuple[int, int, int, int]]:
        """(source, port, taker, what is carried) for the edges that the placer's groups do not follow."""
        flat, node_of = self.flat, self.node_of
        for node, call in self.calls.items():
            types = {
                row: it
                for f in call.functions
                for row, it in zip(f.arguments, f.argument_types, strict=False)
            }
            for row, edge in self._structure.calls.passed(flat.row(node), flat.inputs(node)):
                carried = _CARRIED.get(types.get(row, ""), Carries.VALUE)
                if carried != Carries.VALUE or self.groups.tie(node_of(row))[1] == Tie.COLOCATION:
                    yield *edge, node_of(row), carried
                if carried == Carries.HANDLE and call.handling in _ON_ONE_DEVICE:
                    self.bound_calls[node] = call
                    yield *edge, node, carried
            for function in call.functions:
                for port, (row, dtype) in enumerate(
                    zip(function.results, function.result_types, strict=True)
                ):
                    if dtype in _CARRIED and row:
                        yield from (
                            (*edge, node_of(row), _CARRIED[dtype]) for edge in flat.inputs(node_of(row))
                        )
                        if call.kind is CallKind.WHILE:
                            loops = (
                                node_of(it) for f in call.functions for it in f.arguments[port : port + 1]
                            )
                            yield from ((node_of(row), 0, argument, _CARRIED[dtype]) for argument in loops)
                        elif dtype == "variant" and call.handling is not CallHandling.INLINED:
                            yield node_of(row), 0, node, Carries.VARIANT
        passers = [*self.calls, *flat.having({form for form in flat.forms if form.name == "IdentityN"})]
        users = {user for edges in flat.users(passers).values() for user, _, _ in edges}
        for user in sorted(users.union(flat.with_trait(Trait.TAKES_VARIANT))):
            if user not in self.calls or self.calls[user].kind is CallKind.OTHER:
                is_exempt = flat.form(user).traits & Trait.EXEMPT
                for edge, kind in zip(flat.inputs(user), flat.form(user).inputs, strict=False):
                    if kind == Carries.VARIANT or (kind == Carries.HANDLE and not is_exempt):
                        yield *edge, user, kind

    def _origins(self, source: int, port: int) -> list[int]:
        """The results of functions that give an output of a call. Any other node gives its own."""
        seen = set()
        while source and self.flat.form(source).name == "IdentityN" and source not in seen:
            seen.add(source)
            source, port = [*self.flat.inputs(source)[port:], (0, 0)][0]
        call = self.calls.get(source)
        if call is None or call.kind is CallKind.OTHER:
            return [source] if source else []
        functions = call.functions[call.kind is CallKind.WHILE :]
        return [
            self.node_of(row) for function in functions for row in function.results[port : port + 1] if row
        ]

    def fixed_rows(self) -> Iterator[tuple[str, list[int]]]:
        """The rows that no name can move on its own, by the reason."""
        table, calls, forms = self._structure.table, self._structure.calls, self._structure.forms
        has_meshes = bool(self._structure.names.meshes)
        virtual = {
            name for name in table.device_names() if has_virtual_type(fields_of(name) or ANY, has_meshes)
        }
        if virtual:
            yield "a virtual device", [row for row in table.rows(Role.NODE) if table.device(row) in virtual]
        yield (
            "a collective op",
            table.rows_of_ops({it.name for it in forms if it.name.startswith("Collective")}),
        )
        if remote_calls := table.rows_of_ops({"RemoteCall"}):
            scopes = calls.reached_from(
                scope for row in remote_calls for _, scope in calls.callees.get(row, ())
            )
            inside = [row for scope in scopes for row in table.members(scope, Role.NODE)]
            iterators = table.rows_of_ops({it.name for it in forms if "MultiDeviceIterator" in it.name})
            yield "a part in a remote call", iterators + inside

    def holders(self, device_type: str) -> dict[int, int]:
        """For each node that keeps its group from a type of device, the node that cannot run there."""
        flat, structure = self.flat, self._structure
        found = {node: node for node in flat.having({it for it in flat.forms if not it.runs_on(device_type)})}
        scopes = [(structure.table.scope(flat.row(node)), node) for node in found] if self.calls else []
        modules = [(scope, node) for scope, node in scopes if flat.form(node).supports(device_type)]
        for handling, within in ((CallHandling.ONE_DEVICE, scopes), (CallHandling.COMPILED, modules)):
            causes = self._spread_to_callers(dict(within))
            for node, call in self.calls.items():
                for function in call.functions if call.handling is handling else ():
                    if function.scope in causes:
                        found.setdefault(node, causes[function.scope])
        return found if device_type == "CPU" else {node: node for node in self._on_host()} | found

    def _spread_to_callers(self, by_scope: dict[int, int]) -> dict[int, int]:
        callers, pending = defaultdict(list), list(by_scope)
        for node, call in self.calls.items():
            for function in call.functions if call.handling is not CallHandling.OWN_ENTRY else ():
                callers[function.scope].append(self._structure.table.scope(self.flat.row(node)))
        for scope in pending:
            new = [caller for caller in dict.fromkeys(callers[scope]) if caller not in by_scope]
            by_scope |= dict.fromkeys(new, by_scope[scope])
            pending += new
        return by_scope

    def _on_host(self) -> list[int]:
        """The nodes that take a variant which only the host can hold."""
        flat, takers = self.flat, self._variant_takers
        held = joins.keep_on_host(self.groups, self._structure.is_host_type)
        first = [
            taker for node in flat.with_trait(Trait.HOST_LIST | Trait.HOST_OUTPUT) for taker in takers[node]
        ]
        return closure(held + first, lambda it: [] if flat.form(it).traits & Trait.OTHER_LIST else takers[it])
