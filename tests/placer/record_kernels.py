"""Record the table of ops and kernels that the dry run of the placer reads.

Needs g++ and the `tensorflow` wheel, which has the GPU kernels, but no GPU. Run it with `make record`, or as
`python -m tests.placer.record_kernels [OUT_FILE]`.
"""

import argparse
import collections
import platform
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf
from tensorflow.core.framework import full_type_pb2, op_def_pb2, types_pb2
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import kernels as kernel_registry

from testkit import oracle

TABLE = Path(__file__).parents[2] / "devspec/graph/_ops/kernels.txt"
HEADER = """\
# TensorFlow's ops and kernels, as its placer sees them. `make record` writes this file; do not edit it.
# Blank lines separate the blocks. The first describes the build, and each of the others an op:
#   in, out   arguments, as [&]TYPE[*COUNT]. & marks a reference. TYPE is a dtype, or $attribute for an
#             attribute that holds a type or a list of types. COUNT names an attribute.
#   names     the names of the outputs, by which the nodes of a function take them
#   needs     the attributes that have no default
#   removed   the first version of graphs that may not use the op
#   default   the default values of the attributes that matter to placement
#   allows    the types that the op allows in an attribute, unless its CPU kernels take only those
#   exempt    the op need not share a device with its resource and reference inputs
#   stateful  the op has an effect besides its outputs
#   xla       XLA can compile it, for a CPU and for a GPU alike, but for the attribute=types that follow
#   host      an output's declared full type always lives on the host
#   host_if   it does when one of these attributes holds the string dtype
#   kernel    DEVICE [^PRIORITY] [_kernel=LABEL] attribute=allowed,values ...
#             Kernels that differ in the values of one attribute share a line."""
DEVICE_TYPES = ("CPU", "GPU", "DEFAULT")
ALWAYS_READ = {"element_dtype", "data_format"}
DTYPES = {
    number: name.removeprefix("DT_").lower()
    for name, number in types_pb2.DataType.items()
    if number != types_pb2.DT_INVALID and not name.endswith("_REF")
}
FULL_TYPES = {number: name.removeprefix("TFT_").lower() for name, number in full_type_pb2.FullTypeId.items()}
HOST_TYPES = {"dataset", "mutex_lock", "string"}


class Kernel(NamedTuple):
    device_type: str
    priority: int
    label: str
    constraints: tuple[tuple[str, tuple[str, ...]], ...]
    """Each attribute with its allowed values, both sorted."""

    def __str__(self) -> str:
        words = ["kernel", self.device_type]
        if self.priority:
            words.append(f"^{self.priority}")
        if self.label:
            words.append(f"_kernel={self.label}")
        return " ".join(words + [setting(name, values) for name, values in self.constraints])


def setting(name: str, values) -> str:
    text = f"{name}={','.join(values)}"
    if not all(re.fullmatch(r"[\w-]*", value) for value in values):
        raise ValueError(f"the table's format cannot hold {text!r}")
    return text


def words_of(value) -> list[str]:
    """An AttrValue's items as the table spells them. A scalar has one."""
    spell = {"type": DTYPES.__getitem__, "s": bytes.decode, "i": str, "b": lambda flag: str(flag).lower()}
    kind = value.WhichOneof("value")
    if kind == "list":
        return [spell[field.name](item) for field, items in value.list.ListFields() for item in items]
    # An op may default to "no type".
    return [] if kind == "type" and not value.type else [spell[kind](getattr(value, kind))]


def registered_kernels() -> dict[str, set[Kernel]]:
    """The kernels of each op in the TensorFlow that is installed."""
    by_op = collections.defaultdict(set)
    for kernel in kernel_registry.get_all_registered_kernels().kernel:
        if kernel.device_type in DEVICE_TYPES:
            allowed: dict[str, set[str]] = {}
            for constraint in kernel.constraint:
                values = set(words_of(constraint.allowed_values))
                # A kernel that constrains an attribute twice needs both constraints to hold.
                allowed[constraint.name] = allowed.get(constraint.name, values) & values
            constraints = tuple((name, tuple(sorted(allowed[name]))) for name in sorted(allowed))
            by_op[kernel.op].add(Kernel(kernel.device_type, kernel.priority, kernel.label, constraints))
    return by_op


def compilable_ops() -> dict[str, dict[str, set[str]]]:
    """The types that XLA takes for each op.

    Running an op makes XLA register its kernels, and ordinary ones too. So call this last.
    """
    tf.constant(1.0) + 1
    by_op = {}
    for kernel in kernel_registry.get_all_registered_kernels().kernel:
        if kernel.device_type == "XLA_CPU_JIT":
            allowed = by_op.setdefault(kernel.op, collections.defaultdict(set))
            for constraint in kernel.constraint:
                allowed[constraint.name].update(words_of(constraint.allowed_values))
    return by_op


def xla_line(op, kernels: set[Kernel], allowed: dict[str, set[str]]) -> str:
    """It lists only strings, and the types that the op has on a CPU outside XLA."""
    words = ["xla"]
    for name in sorted(attribute.name for attribute in op.attr if attribute.type == "type"):
        on_cpu = [
            dict(kernel.constraints).get(name, ["string"])
            for kernel in kernels
            if kernel.device_type == "CPU"
        ]
        if name in allowed and (lacking := set().union(*on_cpu) - allowed[name]):
            words.append(setting(name, sorted(lacking)))
    return " ".join(words)


def fold(kernels: set[Kernel], attribute: str) -> set[Kernel]:
    """Make one of the kernels that differ only in the values of `attribute`."""

    def allowing(kernel: Kernel, values) -> Kernel:
        constraints = dict(kernel.constraints) | {attribute: tuple(sorted(values))}
        return kernel._replace(constraints=tuple(constraints.items()))

    folded, values_by_rest = set(), collections.defaultdict(set)
    for kernel in kernels:
        values = dict(kernel.constraints).get(attribute)
        if values is None:
            folded.add(kernel)
        else:
            values_by_rest[allowing(kernel, ())].update(values)
    return folded | {allowing(rest, values) for rest, values in values_by_rest.items()}


def constrained_by(kernels: set[Kernel]) -> set[str]:
    return {name for kernel in kernels for name, _ in kernel.constraints}


def kernel_lines(op, kernels: set[Kernel]) -> list[str]:
    # Every item of a list must fit one and the same kernel, so folding would let mixed lists through.
    lists = {attribute.name for attribute in op.attr if attribute.type.startswith("list")}
    for attribute in sorted(constrained_by(kernels) - lists):
        kernels = fold(kernels, attribute)
    return sorted(map(str, kernels))


def deciding_parts(full_type) -> Iterator:
    """The parts of a full type that say whether it lives on the host. One host part is enough."""
    kind = FULL_TYPES[full_type.type_id]
    if kind == "product":
        inner = full_type.args
    elif kind in ("array", "iterator", "optional", "ragged", "tensor"):
        inner = full_type.args[:1]
    elif kind == "for_each":
        # Its arguments are a container, the template of an item, and the variable to go through.
        inner = full_type.args[1:2]
    else:
        inner = []
    yield full_type
    for part in inner:
        yield from deciding_parts(part)


def argument(definition) -> str:
    attribute = definition.type_attr or definition.type_list_attr
    text = f"${attribute}" if attribute else DTYPES[definition.type]
    count = f"*{definition.number_attr}" if definition.number_attr else ""
    return f"{'&' if definition.is_ref else ''}{text}{count}"


def allowed_types(op, kernels: set[Kernel]) -> Iterator[str]:
    """It leaves out what the CPU kernels already rule out. Only those are the same in every wheel."""
    on_cpu = [dict(kernel.constraints) for kernel in kernels if kernel.device_type == "CPU"] or [{}]
    of_arguments = {it.type_attr or it.type_list_attr for it in (*op.input_arg, *op.output_arg)}
    for attribute in op.attr:
        if attribute.name in of_arguments and attribute.allowed_values.list.type:
            allowed = set(words_of(attribute.allowed_values))
            if not all(allowed.issuperset(it.get(attribute.name, DTYPES.values())) for it in on_cpu):
                yield setting(attribute.name, sorted(allowed))


def op_lines(op, kernels: set[Kernel], is_exempt: bool, xla_types: dict | None) -> Iterator[str]:
    parts = [part for output in op.output_arg for part in deciding_parts(output.experimental_full_type)]
    is_host = any(FULL_TYPES[part.type_id] in HOST_TYPES for part in parts)
    host_if = set() if is_host else {part.s for part in parts if part.type_id == full_type_pb2.TFT_VAR}
    needed = ALWAYS_READ | host_if | constrained_by(kernels)
    for definition in (*op.input_arg, *op.output_arg):
        needed |= {definition.type_attr, definition.type_list_attr, definition.number_attr}
    defaults = [
        setting(attribute.name, words_of(attribute.default_value))
        for attribute in op.attr
        if attribute.name in needed and attribute.HasField("default_value")
    ]
    if op.input_arg:
        yield " ".join(["in", *map(argument, op.input_arg)])
    if op.output_arg:
        yield " ".join(["out", *map(argument, op.output_arg)])
        yield " ".join(["names", *(output.name for output in op.output_arg)])
    if required := [attribute.name for attribute in op.attr if not attribute.HasField("default_value")]:
        yield " ".join(["needs", *required])
    if op.HasField("deprecation"):
        yield f"removed {op.deprecation.version}"
    if defaults:
        yield " ".join(["default", *sorted(defaults)])
    if allowed := list(allowed_types(op, kernels)):
        yield " ".join(["allows", *allowed])
    if is_exempt:
        yield "exempt"
    if op.is_stateful:
        yield "stateful"
    if xla_types is not None:
        yield xla_line(op, kernels, xla_types)
    if is_host:
        yield "host"
    if host_if:
        yield " ".join(["host_if", *sorted(host_if)])
    yield from kernel_lines(op, kernels)


def registered_ops() -> dict:
    """The OpDef of each op, the internal ones too."""
    data = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    return {op.name: op for op in op_def_pb2.OpList.FromString(data).op}


def build_lines() -> Iterator[str]:
    # The wheel's build_info does not give the version of CUDA, but its headers do.
    header = min(Path(tf.sysconfig.get_include()).rglob("cuda_config.h")).read_text()
    cuda = re.search(r'TF_CUDA_VERSION "(\d+\.\d+)', header)[1]
    yield f"build {platform.system()} {platform.machine().replace('_', '-')}, CUDA {cuda}"
    yield f"graph_version {tf.version.GRAPH_DEF_VERSION}"


def table() -> str:
    kernels, exempt, compilable = registered_kernels(), oracle.exempt_ops(), compilable_ops()
    blocks = [[HEADER], [f"tensorflow {tf.__version__}", *build_lines()]]
    for name, op in sorted(registered_ops().items()):
        blocks.append([name, *op_lines(op, kernels[name], name in exempt, compilable.get(name))])
    return "\n\n".join("\n  ".join(block) for block in blocks) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?", default=TABLE)
    out = parser.parse_args().out
    if not tf.test.is_built_with_cuda():
        parser.error("this TensorFlow has no GPU kernels; install `tensorflow`, not `tensorflow-cpu`")
    out.write_text(table(), encoding="utf-8", newline="\n")
    print(f"{out.name}: the kernels of TensorFlow {tf.__version__}")


if __name__ == "__main__":
    main()
