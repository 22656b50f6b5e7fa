"""TensorFlow's ops and their kernels, from the recorded table. An op's block is parsed on first use."""

import functools
from pathlib import Path
from typing import NamedTuple

Attributes = dict[str, tuple[str, ...]]
"""Each value is a list of words: names of dtypes, strings, integers, `true` or `false`."""


class Argument(NamedTuple):
    type: str
    """A dtype, or `$` and the attribute that holds one or several."""
    repeats: str = ""
    """The attribute that says how often it comes."""
    is_ref: bool = False
    name: str = ""


class Kernel(NamedTuple):
    device_type: str
    priority: int
    label: str
    allowed: Attributes


class OpDef(NamedTuple):
    name: str
    inputs: list[Argument]
    outputs: list[Argument]
    defaults: Attributes
    kernels: list[Kernel] | None = None
    """None if they are not known: the op is then taken to run anywhere."""
    is_exempt: bool = False
    is_stateful: bool = False
    xla_lacks: Attributes | None = None
    """The types for which XLA cannot compile it. None if it cannot for any."""
    has_host_output: bool = False
    host_if_string: tuple[str, ...] = ()

    def attributes(self) -> list[str]:
        """Those on which its types and kernels depend."""
        arguments = self.inputs + self.outputs
        names = {argument.type[1:] for argument in arguments if argument.type.startswith("$")}
        names.update(argument.repeats for argument in arguments if argument.repeats)
        names.update(name for kernel in self.kernels or () for name in kernel.allowed)
        return sorted(names)


@functools.cache
def _table() -> tuple[str, dict[str, str]]:
    """The block about the build, and that of each op."""
    _, build, *ops = Path(__file__).with_name("kernels.txt").read_text(encoding="utf-8").split("\n\n")
    return build, {block.partition("\n")[0]: block for block in ops}


def _lines(block: str) -> list[tuple[str, list[str]]]:
    return [(first, rest) for first, *rest in map(str.split, block.splitlines()[1:])]


def _attributes(words: list[str]) -> Attributes:
    pairs = (word.partition("=") for word in words)
    return {name: tuple(values.split(",")) if values else () for name, _, values in pairs}


def version() -> str:
    """That of the TensorFlow which the table describes."""
    return _table()[0].split()[1]


@functools.cache
def enum_names(enum: str) -> dict[int, str]:
    """For "dtypes" or "full_types"."""
    return {int(number): name for number, (name,) in _attributes(dict(_lines(_table()[0]))[enum]).items()}


def recorded_op(name: str) -> OpDef | None:
    return _parse(name) if name in _table()[1] else None


@functools.cache
def _parse(name: str) -> OpDef:
    lines = _lines(_table()[1][name])
    facts = dict(lines)
    return OpDef(
        name,
        inputs=list(map(_argument, facts.get("in", ()))),
        outputs=list(map(_argument, facts.get("out", ()))),
        defaults=_attributes(facts.get("default", [])),
        kernels=[_kernel(words) for first, words in lines if first == "kernel"],
        is_exempt="exempt" in facts,
        is_stateful="stateful" in facts,
        xla_lacks=_attributes(facts["xla"]) if "xla" in facts else None,
        has_host_output="host" in facts,
        host_if_string=tuple(facts.get("host_if", ())),
    )


def _argument(word: str) -> Argument:
    dtype, _, repeats = word.removeprefix("&").partition("*")
    return Argument(dtype, repeats, word.startswith("&"))


def _kernel(words: list[str]) -> Kernel:
    device_type, *rest = words
    priority = int(rest.pop(0)[1:]) if rest and rest[0].startswith("^") else 0
    allowed = _attributes(rest)
    return Kernel(device_type, priority, "".join(allowed.pop("_kernel", ())), allowed)
