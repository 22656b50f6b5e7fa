"""Defines `Form`, an op with its attributes, which tells the placer a node's input types and kernels."""

import functools
import re

from devspec.graph._dry_run.program.messages import is_newer_type, type_numbers
from devspec.graph._dry_run.program.order import Carries, Trait, Traits
from devspec.graph._dry_run.program.wiring import Ports
from devspec.graph._dry_run.setting import KNOWN_TYPES
from devspec.graph._ops import cpu_limits, families, file_ops, passing, resource_ops
from devspec.graph._ops.kernels import Argument, Attributes, Kernel, OpDef, recorded_op

_OPS_WITH_TRAIT = {
    Trait.MERGE: passing.MERGES,
    Trait.NEXT_ITERATION: passing.NEXT_ITERATIONS,
    Trait.METADATA: families.METADATA,
    Trait.IDENTITY: passing.IDENTITIES,
    Trait.FORWARDS: passing.FORWARDING | families.CALLS | {"SymbolicGradient"},
}
_CARRIES = {"resource": Carries.HANDLE, "variant": Carries.VARIANT}
_CALL_MARKS = ("_lower_using_switch_merge", "_XlaMustCompile", "_xla_compile_id", "_tpu_replicate")
_MOST_TENSORS = 2**31 - 1
_COUNT = re.compile("[0-9]{1,19}")
_PLATFORMS = {"CPU": {"CPU"}, "GPU": {"CUDA", "ROCM"}}


def attributes_of(name: str, op: OpDef | None) -> list[str]:
    """Returns the names of the attributes that can affect where a node of this op is placed or can run.

    An unknown op may be the name of a function, so the attributes of a call are included for it.
    """
    names = [*op.attributes(), *op.host_if_string, "_kernel"] if op else []
    if op is None or name in families.INLINABLE:
        names += _CALL_MARKS
    if families.LIST_OP.fullmatch(name):
        names.append("element_dtype")
    names += cpu_limits.attributes_of(name)
    if name in file_ops.PATH_ATTRIBUTES:
        names.append(file_ops.PATH_ATTRIBUTES[name])
    if name == "XlaCallModule":
        names += ["platforms", "disabled_checks"]
    if families.is_collective(name):
        names += ["group_size", "group_key"]
    return list(dict.fromkeys(names))


def ports_of(op: OpDef, given: Attributes) -> Ports:
    """Returns the tensors that an op takes and gives with these attributes, as `InOutTypesForNode` does."""
    attributes = op.defaults | given
    inputs = [_tensors(argument, attributes) for argument in op.inputs]
    outputs = {argument.name: _tensors(argument, attributes) for argument in op.outputs}
    held = "".join(attributes.get("dtype", ())) if op.name in resource_ops.NAME_VARIABLE_TYPE else ""
    return Ports(inputs, outputs, type_numbers().get(held, 0))


def _tensors(argument: Argument, attributes: Attributes) -> tuple[int, list[int]]:
    """Returns how many tensors one input or output of an op has (-1 if that is unknown), and their types."""
    dtype, repeats, is_ref, _ = argument
    dtypes = attributes.get(dtype[1:]) if dtype.startswith("$") else (dtype,)
    numbers = type_numbers(is_ref)
    types = [numbers.get(name, 0) for name in dtypes or ()]
    if repeats:
        return _count(repeats, attributes), types
    return -1 if dtypes is None else len(dtypes), types


def _count(name: str, attributes: Attributes) -> int:
    """Returns the value of a length attribute such as `N`, or -1 if it is missing or not a whole number."""
    count = "".join(attributes.get(name, ()))
    return min(int(count), _MOST_TENSORS) if _COUNT.fullmatch(count) else -1


def _type_attributes(name: str) -> set[str]:
    """Returns the attributes of a built-in op that give the types of its arguments, or choose its kernel."""
    op = recorded_op(name)
    return set(op.attributes()) - {argument.repeats for argument in op.inputs + op.outputs} if op else set()


def _carried_by(dtype: str) -> int:
    return Carries.REF if dtype.endswith("_ref") else _CARRIES.get(dtype, Carries.VALUE)


class Form(Traits):
    """An op together with the values of those attributes that affect placement, such as MatMul with T=float.

    All nodes with the same op and the same values share one `Form`.

    `op` is None for an unknown op. `most_inputs` is the largest number of inputs of any node in the graph. It
    caps the length of a list of inputs, so that a corrupt attribute such as a huge `N` cannot exhaust memory.
    """

    def __init__(
        self,
        name: str,
        op: OpDef | None = None,
        given: Attributes | None = None,
        most_inputs: int = 0,
        is_function: bool = False,
    ) -> None:
        self.name, self.op, self.is_function = name, op, is_function
        self.attributes = (op.defaults if op else {}) | (given or {})
        self.priorities: dict[str, int] | None = None
        """The kernel priority for each device type that can run the op, or None if that is unknown."""
        self.near_types: set[str] = set()
        """The device types that have some kernel for the op, even if none fits these attributes."""
        self.is_capped = False
        """Whether `most_inputs` cut a list of tensors short. If so, other graphs must not reuse this form."""
        traits: int = sum(trait for trait, ops in _OPS_WITH_TRAIT.items() if name in ops)
        if is_function:
            traits |= Trait.FUNCTION
        if op is None or op.is_stateful or op.kernels is None:
            traits |= Trait.STATEFUL
        if op is None:
            if families.DATASET_OP.fullmatch(
                name
            ):  # this matters only if a stock dataset op takes its output
                traits |= Trait.DATASET
            super().__init__(b"", traits)
            return
        inputs, outputs = (self._carried(side, most_inputs + 2) for side in (op.inputs, op.outputs))
        super().__init__(inputs.rstrip(bytes([Carries.VALUE])), traits | self._traits(op, inputs, outputs))
        if op.kernels is not None:
            self._find_kernels(op.kernels)

    def _carried(self, arguments: list[Argument], most: int) -> bytes:
        carried = bytearray()
        for dtype, repeats, is_ref, _ in arguments:
            dtypes = self.attributes.get(dtype[1:], ("",)) if dtype.startswith("$") else (dtype,)
            kinds = bytes([Carries.REF] * len(dtypes) if is_ref else map(_carried_by, dtypes))
            count = _count(repeats, self.attributes) if repeats else -1
            self.is_capped |= count > most
            carried += kinds if count < 0 else kinds * min(count, most)
        return bytes(carried)

    def _traits(self, op: OpDef, inputs: bytes, outputs: bytes) -> int:
        is_source = not inputs and len(outputs) == 1
        element = self.attributes.get("element_dtype", ()) if families.LIST_OP.fullmatch(op.name) else ()
        is_host_list = element in (("string",), ("resource",))
        holds_strings = any("string" in self.attributes.get(name, ()) for name in op.host_if_string)
        traits = {
            Trait.EXEMPT: op.is_exempt,
            Trait.DATASET: outputs == bytes([Carries.VARIANT]) and families.DATASET_OP.fullmatch(op.name),
            Trait.INSPECTED: op.name in families.CALLS and Carries.HANDLE in outputs,
            Trait.GENERATOR: is_source and outputs[0] != Carries.REF,
            Trait.MAKES_RESOURCE: is_source and outputs[0] in (Carries.REF, Carries.HANDLE),
            Trait.FORWARDS: self.is_function,
            Trait.TAKES_VARIANT: Carries.VARIANT in inputs,
            Trait.HOST_OUTPUT: op.has_host_output or holds_strings,
            Trait.HOST_LIST: is_host_list,
            Trait.OTHER_LIST: not is_host_list and element not in ((), ("variant",)),
        }
        return sum(trait for trait, holds in traits.items() if holds)

    def _find_kernels(self, kernels: list[Kernel]) -> None:
        """Work out which device types can run this op, and store that in `priorities` and `near_types`.

        If none of a device type's own kernels accepts the attributes, the kernels that TensorFlow registers
        for the catch-all device type "DEFAULT" are tried.
        """
        label = "".join(self.attributes.get("_kernel", ()))
        self.priorities = {}
        for device_type in KNOWN_TYPES:
            for owner in (device_type, "DEFAULT"):
                near = [kernel for kernel in kernels if (kernel.device_type, kernel.label) == (owner, label)]
                if near:
                    self.near_types.add(device_type)
                if fitting := [kernel.priority for kernel in near if self._fits(kernel)]:
                    self.priorities[device_type] = max(fitting)
                    break

    def _fits(self, kernel: Kernel) -> bool:
        allowed = kernel.allowed
        # A type that is only a number comes from a newer TensorFlow, whose kernels are unknown.
        return all(
            value in allowed[name] or is_newer_type(value)
            for name in allowed
            for value in self.attributes.get(name, ())
        )

    @functools.cached_property
    def invalid_type(self) -> tuple[str, str] | None:
        """The name and value of a type attribute that `ValidateAttrValue` refuses, if the form has one."""
        allowed = (self.op and self.op.allowed) or {}
        for name, values in self.attributes.items():
            for value in values:
                is_suspect = value.lstrip("-").isdigit() or value.endswith("_ref")
                if is_suspect and not self.is_function and name in _type_attributes(self.name):
                    return name, value
                if name in allowed and value in type_numbers() and value not in allowed[name]:
                    return name, value
        return None

    @functools.cached_property
    def ports(self) -> Ports:
        """The input and output tensors. They are known only for TensorFlow's built-in ops."""
        op = recorded_op(self.name)
        return ports_of(op, self.attributes) if op else Ports()

    @functools.cached_property
    def cpu_refusal(self) -> cpu_limits.Refusal | None:
        """Why a CPU without oneDNN refuses these attributes, whatever the node's inputs are."""
        return cpu_limits.refusal(self.name, self.attributes)

    @functools.cached_property
    def cpu_may_refuse(self) -> bool:
        if self.op is None:
            return False
        # Some pooling ops take `ksize` as an input, so their attributes alone cannot rule a refusal out.
        return self.name in cpu_limits.WINDOW_INPUTS or bool(self.cpu_refusal)

    @property
    def asks_to_be_lowered(self) -> bool:
        return self.attributes.get("_lower_using_switch_merge") == ("true",)

    def supports(self, device_type: str) -> bool:
        return self.priorities is None or device_type in self.priorities

    def is_built_for(self, device_type: str) -> bool:
        """Whether the platforms that an XlaCallModule node was exported for allow it to run on `device_type`.

        Other ops have no such list of platforms, so for them the answer is True.
        """
        platforms = self.attributes.get("platforms", ())
        is_checked = platforms and "platform" not in self.attributes.get("disabled_checks", ())
        return not is_checked or not _PLATFORMS.get(device_type, {device_type}).isdisjoint(platforms)

    def runs_on(self, device_type: str) -> bool:
        return self.supports(device_type) and self.is_built_for(device_type)

    def __str__(self) -> str:
        return self._description

    @functools.cached_property
    def _description(self) -> str:
        """The op and the attributes that choose its kernel: `Cast, DstT=float, SrcT=string`."""
        arguments = self.op.inputs + self.op.outputs if self.op else []
        counts = {argument.repeats for argument in arguments}
        names = [name for name in self.op.attributes() if name not in counts] if self.op else []
        values = [(name, self.attributes.get(name, ())) for name in [*names, "_kernel"]]
        shown = [f"{name}={'/'.join(dict.fromkeys(words))}" for name, words in values if words]
        return ", ".join([self.name, *shown])
