"""Finds the types that TensorFlow refuses: in an attribute, on an edge, or in a call of a function."""

import functools
from collections.abc import Collection, Iterator, Sequence

from devspec._errors import shorten
from devspec.graph._dry_run.diagnose.fault import Fault
from devspec.graph._dry_run.diagnose.structure.broken_nodes import row_phrase
from devspec.graph._dry_run.diagnose.wording import newer_release
from devspec.graph._dry_run.loaders.trial import Trial
from devspec.graph._dry_run.program.functions import Call, CallKind
from devspec.graph._dry_run.program.messages import enum_name, is_newer_type, type_numbers
from devspec.graph._dry_run.program.structure import Structure
from devspec.graph._dry_run.program.wiring import mistyped, rows_of_forms
from devspec.graph._model.places import location_of
from devspec.graph._model.table import TOP_LEVEL, NodeTable
from devspec.graph._ops import kernels
from devspec.graph._ops.kernels import Attributes
from devspec.graph._wire.walk import Role


def wrong_types(trial: Trial) -> Iterator[Fault]:
    yield from _invalid_attributes(trial)
    yield from _mistyped_edges(trial)
    yield from _mistyped_calls(trial)


def _invalid_attributes(trial: Trial) -> Iterator[Fault]:
    """Yields a fault for each node with a type attribute that is no base type, or that its op refuses.

    An import checks every node. In a session's functions, a node is checked only when its kernel is made.
    """
    structure, table = trial.structure, trial.structure.table
    invalid = {at: found for at in range(1, table.form_count) if (found := structure.forms[at].invalid_type)}

    def describe(row: int) -> str:
        name, dtype = invalid[table.form_number(row)]
        start = f"The {location_of(table, row)} has the type {shorten(dtype)} in its attribute {name}"
        if dtype in type_numbers():
            return f"{start}, which its op {table.op(row)} does not allow."
        if not is_newer_type(dtype):
            return f"{start}, which no attribute may hold."
        reason = newer_release(table) or " A newer release may have written the file."
        return f"{start}, and TensorFlow {kernels.version()} has no such type.{reason}"

    rows = list(rows_of_forms(table, invalid))
    run = trial.running_rows(rows, or_skipped=True)
    for row in rows:
        if row in run or table.scope(row) in trial.loader.imported:
            yield Fault("type attribute", row, describe)


def _mistyped_edges(trial: Trial) -> Iterator[Fault]:
    """Yields a fault for each node or result with an input of a type that it does not take.

    This follows `GraphConstructor::MakeEdge`, and `InstantiateFunction` inside a function.
    """
    structure, table = trial.structure, trial.structure.table
    declared = _declared_types(structure, trial.instantiated - {TOP_LEVEL})
    if not (edges := mistyped(table, structure.ports, declared)):
        return
    is_generic = functools.cache(functools.partial(_is_generic, structure))
    for row, position, source, given, taken in edges:
        scope = table.scope(row)
        if scope not in trial.instantiated:
            continue
        called = [structure.calls.scope_of.get(table.op(end), TOP_LEVEL) for end in (row, source)]
        if any(map(is_generic, (scope, *called))):
            continue
        types = enum_name("DataType", given), enum_name("DataType", taken)
        if table.role(row) == Role.RESULT:
            by_python = scope in trial.loader.imported_by_python
            if by_python and types[0].endswith("_ref"):  # as in `ValidateNonRefOutput`
                what = "is a reference to a variable, which Python's loader refuses in a function"
                yield Fault("reference result", row, f"The {row_phrase(table, row)} {what}.")
                continue
            # Python's importer ignores the types that a function declares for its results.
            if types[0] == f"{types[1]}_ref" or (by_python and scope not in trial.reached):
                continue
        is_frozen = _takes_variable(*types) and _is_constant(table, source)
        describe = functools.partial(_describe_edge, table, position, source, *types, is_frozen)
        yield Fault("frozen variable" if is_frozen else "edge type", row, describe)


def _declared_types(structure: Structure, scopes: set[int]) -> bytes:
    """Returns a byte for each row: the type of an argument or a result of these functions, or else 0."""
    declared, numbers = bytearray(len(structure.table)), type_numbers()
    for function in map(structure.functions.function, scopes):
        for rows, dtypes in (
            (function.arguments, function.argument_types),
            (function.results, function.result_types),
        ):
            for row, dtype in zip(rows, dtypes, strict=False):
                declared[row] = numbers.get(dtype, 0)
    return bytes(declared)


def _is_generic(structure: Structure, scope: int) -> bool:
    """Whether `scope` is a function whose types or lengths depend on the attributes of each call."""
    return scope != TOP_LEVEL and bool(structure.functions.function(scope).signature.argument_attributes())


def _takes_variable(given: str, taken: str) -> bool:
    return taken in ("resource", f"{given}_ref")


def _is_constant(table: NodeTable, row: int) -> bool:
    """Whether a node is a constant, or the `Identity` that freezing leaves in place of a variable's read."""
    if table.op(row) == "Identity" and table.inputs(row):
        row, _ = table.inputs(row)[0]
    return table.op(row) == "Const"


def _describe_edge(
    table: NodeTable, position: int, source: int, given: str, taken: str, is_frozen: bool, row: int
) -> str:
    needs = (
        f"is declared as {taken}"
        if table.role(row) == Role.RESULT
        else f"takes {taken} as its input {position}"
    )
    if table.op(source) == "VarHandleOp" and given != "resource":
        variable = f"the variable {shorten(table.name(source))}"
        return f"The {row_phrase(table, row)} uses {variable} as {taken}, but it holds {given}."
    message = f"The {row_phrase(table, row)} {needs}, but {shorten(table.name(source))} gives {given}."
    if is_frozen:
        message += (
            " Freezing does this: it turns a variable into a constant, and leaves the ops that need the "
            "variable. Freeze a graph that was built for inference, without such ops."
        )
    return message


def _mistyped_calls(trial: Trial) -> Iterator[Fault]:
    """Yields a fault for each call whose attributes give other types than its function's signature does.

    TensorFlow notices when the call runs. A session also checks the arguments of each If, Case or While that
    it lowers to Switch and Merge nodes.
    """
    structure, table = trial.structure, trial.structure.table
    found, lowered = {}, set()
    for row, call in structure.functions.calls_in(trial.reached).items():
        if call.is_mismatched or call.kind in (CallKind.OTHER, CallKind.FUNCTION_OP):
            continue
        form = structure.order.form(row)
        if wrong_argument := _wrong_argument(call, form.attributes):
            found[row] = wrong_argument
            if form.asks_to_be_lowered and (trial.loader.has_session or table.scope(row) != TOP_LEVEL):
                lowered.add(row)
        elif wrong_result := _wrong_result(call, form.attributes):
            found[row] = wrong_result
    for row in sorted(trial.running_rows(found) | _running_inlined(trial, found) | lowered):
        yield Fault("call type", row, f"The {location_of(table, row)} {found[row]}.")


def _running_inlined(trial: Trial, rows: Collection[int]) -> set[int]:
    """Returns those of `rows` that are inlined or lowered calls, and give a result that may be computed."""
    if not rows:
        return set()
    return {
        graph.flat.row(call)
        for graph in trial.running.graphs
        for call, outputs in graph.flat.outputs.items()
        if graph.flat.row(call) in rows
        and any(trial.running.nodes(graph).possible[node] for node in (call, *outputs))
    }


def _wrong_argument(call: Call, attributes: Attributes) -> str:
    passed = attributes.get("T" if call.kind is CallKind.WHILE else "Tin", ())
    for function in call.functions:
        if (at := _first_difference(passed, function.argument_types)) is not None:
            name, taken = shorten(function.signature.name), function.argument_types[at]
            return f"passes {passed[at]} as the argument {at} of {name}, which takes {taken}"
    return ""


def _wrong_result(call: Call, attributes: Attributes) -> str:
    is_loop = call.kind is CallKind.WHILE
    expected = attributes.get("T" if is_loop else "Tout", ())
    for function in call.functions[1:] if is_loop else call.functions:  # a loop's first is its condition
        if (at := _first_difference(expected, function.result_types)) is not None:
            name, given = shorten(function.signature.name), function.result_types[at]
            return f"expects {expected[at]} as the result {at} of {name}, which returns {given}"
    return ""


def _first_difference(ours: Sequence[str], theirs: list[str]) -> int | None:
    """Returns the first position at which both lists have a known type, and the two types differ."""
    if list(ours) == theirs:
        return None
    known = type_numbers()
    pairs = enumerate(zip(ours, theirs, strict=False))
    return next((at for at, (one, other) in pairs if one != other and one in known and other in known), None)
