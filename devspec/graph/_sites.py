"""Finds the strings that are device names only because of what uses them.

These are the `devices` of a multi-device iterator, and the constants that reach the target of a RemoteCall.
An iterator's source device is one of the latter: a function captures it and calls it as a target.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from devspec.graph._listing import NodeLister
from devspec.graph._model import Model
from devspec.graph._walk import Role

_ITERATORS = {"MultiDeviceIterator", "AnonymousMultiDeviceIterator", "AnonymousMultiDeviceIteratorV3"}
_PASS_FIRST_INPUT = {"Identity", "Enter", "Switch", "StopGradient", "Snapshot", "PlaceholderWithDefault"}
# Ops that hand their last inputs to a function as its last arguments, but for so many of their own.
_OWN_LAST_INPUTS = {
    **dict.fromkeys(("PartitionedCall", "StatefulPartitionedCall", "RemoteCall", "ReduceDataset"), 0),
    **dict.fromkeys(("If", "StatelessIf", "Case", "StatelessCase", "While", "StatelessWhile", "For"), 0),
    **dict.fromkeys(("MapDataset", "FlatMapDataset", "FilterDataset", "ScanDataset", "TakeWhileDataset"), 0),
    "ParallelMapDataset": 1,
    "ParallelMapDatasetV2": 1,
    "InterleaveDataset": 2,
    "MapAndBatchDataset": 3,
    "ParallelInterleaveDatasetV2": 3,
    "ParallelInterleaveDatasetV3": 3,
    "ParallelInterleaveDatasetV4": 5,
}

_Value = tuple[int, str]
"""A node or an argument: the number of its scope, and its name."""


def find_sites(model: Model) -> frozenset[int]:
    """The offsets of those strings."""
    ops = {*_ITERATORS, *_OWN_LAST_INPUTS, "GeneratorDataset"}
    ops.update(name for scopes in _list_nodes(model, set()) for name, _, _ in scopes[1:])  # called as ops
    flows = [_Flow(scopes) for scopes in _list_nodes(model, ops)]
    # Nodes that only pass a value on can be most of a graph, so they are listed only if a trail goes cold.
    if any(flow.lost_a_trail for flow in flows):
        flows = [_Flow(scopes) for scopes in _list_nodes(model, ops | _PASS_FIRST_INPUT)]
    return frozenset(site for flow in flows for site in flow.sites)


def _list_nodes(model: Model, ops: set[str]) -> list[list[list[Any]]]:
    lister = NodeLister(ops)
    model.walk(lister)
    return lister.graphs


class _Flow:
    """Follows the targets of one graph's remote calls back to their constants."""

    def __init__(self, scopes: list[list[Any]]) -> None:
        self.sites: set[int] = set()
        self.lost_a_trail = False
        self._functions = {name: (scope, names) for scope, (name, names, _) in enumerate(scopes) if scope}
        self._constants: dict[_Value, list[int]] = {}
        self._sources: defaultdict[_Value, list[_Value]] = defaultdict(list)
        self._targets: list[_Value] = []
        for scope, (_, _, nodes) in enumerate(scopes):
            for name, op, strings in nodes:
                self._add_node(scope, name, op, strings)
        self._follow_targets()

    def _add_node(self, scope: int, name: str, op: str, strings: list[tuple[int, Any]]) -> None:
        by_role = defaultdict(list)
        for role, string in strings:
            by_role[role].append(string)
        inputs = [(scope, text.partition(":")[0]) for text in by_role[Role.INPUT] if not text.startswith("^")]
        if op == "Const":
            self._constants[scope, name] = by_role[Role.CONSTANT]
        elif op in _ITERATORS:
            self.sites.update(by_role[Role.ITERATOR_DEVICE])
        elif op in _PASS_FIRST_INPUT:
            self._sources[scope, name] += inputs[:1]
        elif op == "RemoteCall":
            self._targets += inputs[:1]
            del inputs[:1]
        for function, passed in self._calls(op, inputs, by_role):
            inner, arguments = self._functions.get(function, (0, []))
            for argument, source in zip(reversed(arguments), reversed(passed), strict=False):
                self._sources[inner, argument].append(source)

    def _calls(self, op: str, inputs: list[_Value], by_role: Any) -> Iterator[tuple[str, list[_Value]]]:
        """Each function that a node calls, with the inputs that become its last arguments."""
        if op in self._functions:
            yield op, inputs
        elif op in _OWN_LAST_INPUTS:
            for function in by_role[Role.CALLEE]:
                yield function, inputs[: max(0, len(inputs) - _OWN_LAST_INPUTS[op])]
        elif op == "GeneratorDataset":
            # Its inputs are what three functions capture. The last two also take a state, of one size.
            names = [
                "".join(by_role[role]) for role in (Role.INIT_CALLEE, Role.NEXT_CALLEE, Role.FINALIZE_CALLEE)
            ]
            first, second, third = (len(self._functions.get(name, (0, []))[1]) for name in names)
            state = (first + second + third - len(inputs)) // 2
            cut = first + second - state
            yield from zip(names, (inputs[:first], inputs[first:cut], inputs[cut:]), strict=True)

    def _follow_targets(self) -> None:
        pending, seen = list(self._targets), set(self._targets)
        while pending:
            value = pending.pop()
            self.sites.update(self._constants.get(value, ()))
            self.lost_a_trail |= value not in self._constants and value not in self._sources
            for source in self._sources.get(value, ()):
                if source not in seen:
                    seen.add(source)
                    pending.append(source)
