"""All that the placer needs of a graph, whatever its device names: forms, order, and who calls whom."""

import functools
import graphlib
from collections.abc import Iterator

from devspec._names import VIRTUAL_TYPES
from devspec._runtime import ParsedName
from devspec.graph._model.calls import TOP_LEVEL, CallGraph, closure
from devspec.graph._model.counts import NameCounts
from devspec.graph._model.sites import find_sites
from devspec.graph._model.table import NodeTable, tables
from devspec.graph._placer.forms import Form, attributes_of
from devspec.graph._placer.kernels import Argument, Op, recorded_op
from devspec.graph._placer.messages import read_attributes, read_op
from devspec.graph._placer.order import Carries, Order, Trait
from devspec.graph._storage.model import Model
from devspec.graph._wire.walk import Role

_REPLACED_EARLY = frozenset({"AccumulateNV2"})
"""These have no kernel, because a Session turns them into other ops before it places the graph."""
_COMPILING_OPS = frozenset({"XlaLaunch", "XlaLaunchV2", "_XlaCompile", "TPUPartitionedCall", "TPUCompile"})


def structures(model: Model, has_unknown_types: bool = False) -> Iterator["Structure"]:
    return (Structure(table, has_unknown_types) for table in tables(model, _wanted_attributes))


def _wanted_attributes(table: NodeTable, name: str) -> list[str]:
    op = _op_named(table, name)
    return attributes_of(op) if op else []


def _op_named(table: NodeTable, name: str) -> Op | None:
    """From the kernel table, or else from a meta graph's own list of ops."""
    if op := recorded_op(name):
        return op._replace(kernels=None) if name in _REPLACED_EARLY else op
    spelled = name.encode("utf-8", "surrogateescape")
    declared = (read_op(table.reader, body) for body in table.op_list if name and spelled in body)
    return next((op for op in declared if op.name == name), None)


class Structure:
    """With `by_names_alone`, every op is taken for an unknown one."""

    def __init__(self, table: NodeTable, has_unknown_types: bool) -> None:
        self.table, self.calls, self.sites = table, CallGraph(table), find_sites(table)
        self.names = NameCounts(table.counts(self.sites))
        # DTensor replaces the ops of a graph that has a mesh before the placer sees them.
        self.by_names_alone = has_unknown_types or bool(self.names.meshes)
        self.cycles: dict[int, int] = {}
        """A row on a cycle, for each sorted scope that has one."""
        self._sorted: set[int] = set()
        self.signature = functools.cache(lambda scope: read_op(table.reader, table.signatures[scope]))
        self._boundary_form = functools.cache(self._new_boundary_form)
        self._op_named = functools.cache(functools.partial(_op_named, table))
        self.forms = [Form(""), *map(self._form, range(1, table.form_count))]
        self.order = Order(table, self.forms)
        self.placed_scopes, self.compiled_scopes = self._reach()

    def is_virtual(self, wanted: ParsedName) -> bool:
        # DTensor registers the type CUSTOM for the ops that it spreads over a mesh.
        return wanted.type in VIRTUAL_TYPES or (wanted.type == "CUSTOM" and bool(self.names.meshes))

    def _form(self, number: int) -> Form:
        name, entries = self.table.form(number)
        is_function = name in self.calls.scope_of
        if self.by_names_alone:
            return Form(name, None, read_attributes(self.table.reader, entries), 0, is_function)
        op = self.signature(self.calls.scope_of[name]) if is_function else self._op_named(name)
        return Form(
            name, op, read_attributes(self.table.reader, entries), self.table.most_inputs, is_function
        )

    def _is_compiled(self, call: int) -> bool:
        is_marked = self.table.offsets(call, Role.COMPILED) or self.table.op(call) in _COMPILING_OPS
        return bool(is_marked) or self.calls.callees[call][0].scope in self.table.compiled_scopes

    def _callees(self, scope: int, with_compiled: bool = False) -> set[int]:
        calls = [call for call in self.calls.calls_in[scope] if with_compiled or not self._is_compiled(call)]
        return {callee.scope for call in calls for callee in self.calls.callees[call]}

    def inspected_calls(self, scope: int) -> dict[int, int]:
        """The callee of each call that returns a resource."""
        calls = [
            call for call in self.calls.calls_in[scope] if self.order.forms[call].traits & Trait.INSPECTED
        ]
        return {call: self.calls.callees[call][0].scope for call in calls}

    def _reach(self) -> tuple[list[int], list[int]]:
        """Of the scopes that the graph or its objects reach, the placed ones and those that XLA takes."""
        roots = {TOP_LEVEL, *(self.calls.scope_of.get(name, TOP_LEVEL) for name in self.table.entry_points)}
        placed = closure(roots - (self.table.compiled_scopes - {TOP_LEVEL}), self._callees)
        return sorted(placed), sorted(closure(roots, lambda scope: self._callees(scope, True)) - placed)

    def compiled_resource_edges(self) -> Iterator[tuple[int, int]]:
        """(source, call) for each resource that a compiled call takes. XLA needs both on one device."""
        for call in filter(self._is_compiled, self.calls.callees):
            for (source, _), carried in zip(
                self.table.inputs(call), self.order.forms[call].inputs, strict=False
            ):
                if carried == Carries.HANDLE and self.table.role(source):
                    yield source, call

    def missing_classes(self) -> list[tuple[int, int]]:
        """A trace has the graphs that TensorFlow had pruned and split, which nothing imports."""
        return [] if self.table.is_trace else self.order.missing_classes()

    def recursive_function(self) -> str | None:
        """The name of one that is placed, and that calls itself, directly or not."""
        try:
            graphlib.TopologicalSorter(
                {scope: self._callees(scope) for scope in self.placed_scopes}
            ).prepare()
        except graphlib.CycleError as error:
            return self.table.scope_names[int(error.args[1][0])]
        return None

    def sort(self, scope: int) -> None:
        if scope in self._sorted:
            return
        self._sorted.add(scope)
        if scope != TOP_LEVEL and not self.by_names_alone:
            for name, rows in zip(("_Arg", "_Retval"), self.boundary(scope), strict=True):
                for row, argument in filter(None, rows):
                    self.order.forms[row] = self._boundary_form(name, argument.type)
        if row := self.order.sort(scope):
            self.cycles[scope] = row

    def boundary(self, scope: int) -> tuple[list[tuple[int, Argument] | None], ...]:
        """The rows of a function's arguments and of its results, in the order of its signature."""
        signature = self.signature(scope)
        results = {self.table.name(row): row for row in self.table.members(scope, Role.RESULT)}
        return (
            list(zip(self.calls.arguments(scope), signature.inputs, strict=False)),
            [
                (results[output.name], output) if output.name in results else None
                for output in signature.outputs
            ],
        )

    def _new_boundary_form(self, name: str, dtype: str) -> Form:
        return Form(name, recorded_op(name), {} if dtype.startswith("$") else {"T": (dtype,)}, 1)
