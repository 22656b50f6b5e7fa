"""Builds a graph and its functions, one step at a time.

A step that adds something keeps the graph sound, and the faults come from steps of their own. So a graph
usually has few faults, and the dry run gets far enough to meet them.
"""

from collections.abc import Callable
from typing import NamedTuple

from fuzz.placement import ops
from fuzz.placement.choices import Choices
from fuzz.placement.messages import Message, entries

MISSING = "gone"
"""No node and no function has this name."""


class Tensor(NamedTuple):
    """A tensor's name, as a node of its scope writes it, and its dtype."""

    name: str
    dtype: int


class Scope:
    """The top level of a graph, or the body of a function. Only a function has a name."""

    def __init__(self, name: str = "", argument_types: tuple[int, ...] = ()) -> None:
        self.name = name
        self.arguments = [Tensor(f"x{at}", dtype) for at, dtype in enumerate(argument_types)]
        self.tensors = list(self.arguments)
        self.results = list(self.arguments)
        self.control_results: dict[str, str] = {}
        self.nodes: list[Message] = []
        self.attributes: Message = {}

    def output_name(self, node: str, port: int) -> str:
        return f"{node}:output:{port}" if self.name else f"{node}:{port}"

    def node_defs(self) -> list[Message]:
        return [node | {"attr": entries(node["attr"])} for node in self.nodes]

    def function_def(self) -> Message:
        signature = {
            "name": self.name,
            "input_arg": [{"name": name, "type": dtype} for name, dtype in self.arguments],
            "output_arg": [{"name": f"y{at}", "type": it.dtype} for at, it in enumerate(self.results)],
        }
        return {
            "signature": signature,
            "node_def": self.node_defs(),
            "ret": entries({f"y{at}": it.name for at, it in enumerate(self.results) if it.name}),
            "attr": entries(self.attributes),
            "control_ret": entries(self.control_results),
        }


class GraphBuilder:
    """A graph under construction. Each of `steps` changes the scope that it is given."""

    def __init__(self, choices: Choices) -> None:
        self._choices = choices
        self.top_level = Scope()
        self.functions: list[Scope] = []
        self.steps: list[Callable[[Scope], object]] = [
            *[self._add_op] * 8,
            *[self.add_call] * 2,
            *[self._set_device, self._colocate, self._set_attribute] * 2,
            self._add_control_flow,
            self._add_control_edge,
            self._set_result,
            self._mark_function,
            self._damage,
        ]

    def graph_def(self) -> Message:
        library = {"function": [function.function_def() for function in self.functions]}
        return {"node": self.top_level.node_defs(), "library": library if self.functions else []}

    def scope(self) -> Scope:
        return self._choices.pick([self.top_level, *self.functions])

    def function(self, caller: Scope) -> Scope:
        """Returns a function to call, which may be new. Only rarely can it lead back to `caller`."""
        choices, known = self._choices, self.functions
        if caller.name and not choices.one_in(8):
            known = known[known.index(caller) + 1 :]
        if known and not choices.one_in(3):
            return choices.pick(known)
        argument_types = tuple(choices.pick(ops.DTYPES) for _ in range(choices.below(4)))
        self.functions.append(function := Scope(f"f{len(self.functions)}", argument_types))
        self._add_op(function)
        self._set_result(function)
        return function

    def node(self, scope: Scope) -> Message:
        return self._choices.pick(scope.nodes) if scope.nodes else self._add(scope, ops.CONSTANT)

    def name_or_missing(self, name: str) -> str:
        return MISSING if self._choices.one_in(16) else name

    def tensor(self, scope: Scope, dtype: int) -> str:
        """Returns the name of a tensor of this dtype, and adds a node for it if there is none."""
        if found := [tensor.name for tensor in scope.tensors if tensor.dtype == dtype]:
            return self._choices.pick(found)
        source = {ops.RESOURCE: ops.VARIABLE, ops.FLOAT_REF: ops.REF_VARIABLE}.get(dtype, ops.CONSTANT)
        self._add(scope, source, dtype)
        return scope.tensors[-1].name

    def _add(self, scope: Scope, op: ops.Op, dtype: int = ops.FLOAT) -> Message:
        """Add a node in which `ops.T` stands for `dtype`."""
        inputs = [self.tensor(scope, wanted or dtype) for wanted in op.inputs]
        name, attributes = f"n{len(scope.nodes)}", dict(op.attributes)
        if ops.T in op.inputs + op.outputs:
            attributes[op.dtype_attribute] = {"type": dtype}
        device = self._choices.pick(ops.DEVICES) if self._choices.one_in(4) else ""
        node = {"name": name, "op": op.name, "input": inputs, "device": device or [], "attr": attributes}
        scope.nodes.append(node)
        scope.tensors += [
            Tensor(scope.output_name(name, at), it or dtype) for at, it in enumerate(op.outputs)
        ]
        if scope.name and not self._choices.one_in(3):
            scope.control_results[name] = name
        return node

    def _add_op(self, scope: Scope) -> None:
        node = self._add(scope, op := self._choices.pick(ops.OPS), self._choices.pick(ops.DTYPES))
        if ops.VARIANT in op.outputs:
            node["experimental_type"] = self._choices.pick([[], *ops.FULL_TYPES])

    def add_handle(self, device: str) -> Message:
        handle = self._add(self.top_level, ops.VARIABLE)
        handle["device"] = device
        return handle

    def add_call(self, scope: Scope, function: Scope | None = None) -> Message:
        function = function or self.function(scope)
        inputs, outputs = _dtypes(function.arguments), _dtypes(function.results)
        op = self._choices.pick(("StatefulPartitionedCall", "PartitionedCall", function.name))
        if op == function.name:
            return self._add(scope, ops.Op(op, inputs, outputs))
        attributes = {"f": self._callee(function), "Tin": _type_list(inputs), "Tout": _type_list(outputs)}
        return self._add(scope, ops.Op(op, inputs, outputs, attributes))

    def _callee(self, function: Scope) -> Message:
        return {"func": {"name": self.name_or_missing(function.name)}}

    def _add_control_flow(self, scope: Scope) -> None:
        """Add a node that runs functions. Its two functions need not take the same arguments."""
        function = self.function(scope)
        inputs, outputs = _dtypes(function.arguments), _dtypes(function.results)
        first, second = self._callee(function), self._callee(self.function(scope))
        types = {"Tin": _type_list(inputs), "Tout": _type_list(outputs)}
        lowered = {"_lower_using_switch_merge": {"b": self._choices.pick((1, 1, 0))}}
        branches = {"branches": {"list": {"func": [first["func"], second["func"]]}}}
        options = (
            ops.Op("If", (ops.BOOL, *inputs), outputs, types | {"then_branch": first, "else_branch": second}),
            ops.Op("Case", (ops.INT32, *inputs), outputs, types | branches),
            ops.Op("While", inputs, inputs, {"T": types["Tin"], "body": first, "cond": second}),
            ops.Op("MapDataset", (ops.VARIANT, *inputs), (ops.VARIANT,), {"f": first}),
            ops.Op("BatchFunction", inputs, outputs, types | {"f": first}),
            ops.Op("RemoteCall", (ops.STRING, *inputs), outputs, types | {"f": first}),
        )
        self._add(scope, self._choices.pick(options))["attr"] |= lowered

    def _set_device(self, scope: Scope) -> None:
        self.node(scope)["device"] = self._choices.pick(ops.DEVICES)

    def _colocate(self, scope: Scope) -> None:
        other = self.name_or_missing(self.node(scope)["name"])
        colocation = self.node(scope)["attr"].setdefault("_class", {"list": {"s": []}})
        colocation["list"]["s"].append(f"loc:@{other}")

    def _set_attribute(self, scope: Scope) -> None:
        self.node(scope)["attr"] |= self._choices.pick(ops.NODE_ATTRIBUTES)

    def _add_control_edge(self, scope: Scope) -> None:
        source = self.node(scope)["name"]
        self._add(scope, self._choices.pick(ops.OPS))["input"].append(f"^{source}")

    def _set_result(self, scope: Scope) -> None:
        """Return another tensor. Its dtype is that of the old result, which earlier calls rely on."""
        if scope.results:
            at = self._choices.below(len(scope.results))
            dtype = scope.results[at].dtype
            scope.results[at] = Tensor(self.tensor(scope, dtype), dtype)

    def _mark_function(self, scope: Scope) -> None:
        scope.attributes |= self._choices.pick(ops.FUNCTION_ATTRIBUTES)

    def any_input(self, scope: Scope) -> str:
        """Returns an input that may close a cycle, or name a node or a port that does not exist."""
        name = self.name_or_missing(self.node(scope)["name"])
        port = self._choices.pick((0, 0, 1, 9, -1, 2**31))
        return self._choices.pick((scope.output_name(name, port), name, f"^{name}", f"{name}:", ""))

    def _damage(self, scope: Scope) -> None:
        node, other = self.node(scope), self.any_input(scope)
        match self._choices.below(8):
            case 0:
                node["input"][:1] = [other]
            case 1:
                node["input"].append(other)
            case 2:
                del node["input"][-1:]
            case 3:
                node["name"] = self.node(scope)["name"]
            case 4:
                node["attr"] = {}
            case 5:
                scope.results.append(Tensor(other, self._choices.pick(ops.DTYPES)))
            case 6:
                del scope.results[-1:]
            case 7:
                scope.control_results["other"] = other


def _dtypes(tensors: list[Tensor]) -> tuple[int, ...]:
    return tuple(tensor.dtype for tensor in tensors)


def _type_list(dtypes: tuple[int, ...]) -> Message:
    return {"list": {"type": list(dtypes)}}
