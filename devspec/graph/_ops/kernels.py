"""TensorFlow's ops and their kernels, as recorded in `kernels.txt`. Each op is parsed on first use."""

import functools
from pathlib import Path
from typing import NamedTuple

from devspec.graph._ops.families import needs_a_tpu

Attributes = dict[str, tuple[str, ...]]
"""A node's attributes by name. Each value is a tuple of strings, with one string for each item of a list.

For example: `{"T": ("float",), "strides": ("1", "2", "2", "1"), "is_training": ("true",)}`.
"""


class Argument(NamedTuple):
    """An input or an output of an op, like TensorFlow's `OpDef.ArgDef`."""

    type: str
    """The argument's dtype, such as "float". If an attribute such as `T` gives the dtype, this is "$T"."""
    repeats: str = ""
    """The name of the attribute that says how many tensors the argument has, if it is a list."""
    is_ref: bool = False
    name: str = ""

    @property
    def is_resource(self) -> bool:
        """Whether the argument is always a handle or a reference."""
        return self.is_ref or self.type == "resource"


class Kernel(NamedTuple):
    """An implementation of an op for one device type, like TensorFlow's `KernelDef`."""

    device_type: str
    priority: int
    label: str
    allowed: Attributes


class OpDef(NamedTuple):
    """The definition of an op, like TensorFlow's `OpDef`, together with the op's kernels."""

    name: str
    inputs: list[Argument]
    outputs: list[Argument]
    defaults: Attributes
    kernels: list[Kernel] | None = None
    """The op's kernels. If they are unknown, this is None and the op is taken to run anywhere."""
    is_exempt: bool = False
    is_stateful: bool = False
    xla_lacks: Attributes | None = None
    """Maps each of the op's type attributes, such as `T`, to the dtypes for which XLA cannot compile the op.

    It is None if XLA cannot compile the op at all.
    """
    has_host_output: bool = False
    host_if_string: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    """The names of the attributes that have no default."""
    removed_in: int | None = None
    """The GraphDef version in which the op was removed, or None if it has not been."""
    allowed: Attributes | None = None
    """The dtypes that the op allows in a type attribute, unless its CPU kernels take only those."""

    @property
    def runs_nowhere(self) -> bool:
        """Whether stock TensorFlow registers the op, but has no kernel for it on any device or in XLA."""
        return self.kernels == [] and self.xla_lacks is None and not needs_a_tpu(self.name)

    def attributes(self) -> list[str]:
        """Returns the names of the attributes on which the op's types and kernels depend."""
        names = self.argument_attributes()
        kernels = self.kernels or ()
        names.update(name for kernel in kernels for name in kernel.allowed)
        return sorted(names)

    def argument_attributes(self) -> set[str]:
        """Returns the names of the attributes that give the types and the lengths of the op's arguments."""
        arguments = self.inputs + self.outputs
        names = {argument.type[1:] for argument in arguments if argument.type.startswith("$")}
        names.update(argument.repeats for argument in arguments if argument.repeats)
        return names


@functools.cache
def _table() -> tuple[str, dict[str, str]]:
    """Returns the header of `kernels.txt`, which describes the TensorFlow build, and each op's text."""
    _, build, *ops = Path(__file__).with_name("kernels.txt").read_text(encoding="utf-8").split("\n\n")
    return build, {block.partition("\n")[0]: block for block in ops}


def _lines(block: str) -> list[tuple[str, list[str]]]:
    return [(first, rest) for first, *rest in map(str.split, block.splitlines()[1:])]


def _attributes(words: list[str]) -> Attributes:
    pairs = (word.partition("=") for word in words)
    return {name: tuple(values.split(",")) if values else () for name, _, values in pairs}


def version() -> str:
    """Returns the version of TensorFlow from which the kernels were recorded."""
    return _table()[0].split()[1]


@functools.cache
def graph_version() -> int:
    """Returns the GraphDef version (`TF_GRAPH_DEF_VERSION`) of the TensorFlow in `kernels.txt`."""
    return int(dict(_lines(_table()[0]))["graph_version"][0])


def recorded_op(name: str) -> OpDef | None:
    return _parse(name) if name in _table()[1] else None


@functools.cache
def _parse(name: str) -> OpDef:
    lines = _lines(_table()[1][name])
    facts = dict(lines)
    return OpDef(
        name,
        inputs=list(map(_argument, facts.get("in", ()))),
        outputs=list(map(_argument, facts.get("out", ()), facts.get("names", ()))),
        defaults=_attributes(facts.get("default", [])),
        kernels=[_kernel(words) for first, words in lines if first == "kernel"],
        is_exempt="exempt" in facts,
        is_stateful="stateful" in facts,
        xla_lacks=_attributes(facts["xla"]) if "xla" in facts else None,
        has_host_output="host" in facts,
        host_if_string=tuple(facts.get("host_if", ())),
        required=tuple(facts.get("needs", ())),
        removed_in=int(facts["removed"][0]) if "removed" in facts else None,
        allowed=_attributes(facts["allows"]) if "allows" in facts else None,
    )


def _argument(word: str, name: str = "") -> Argument:
    dtype, _, repeats = word.removeprefix("&").partition("*")
    return Argument(dtype, repeats, word.startswith("&"), name)


def _kernel(words: list[str]) -> Kernel:
    device_type, *rest = words
    priority = int(rest.pop(0)[1:]) if rest and rest[0].startswith("^") else 0
    allowed = _attributes(rest)
    return Kernel(device_type, priority, "".join(allowed.pop("_kernel", ())), allowed)
