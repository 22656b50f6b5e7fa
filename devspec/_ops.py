"""What the device functions of `setters` and `slim` have in common."""

import itertools
from collections.abc import Callable
from typing import Any

VARIABLE_OPS = frozenset({"Variable", "VariableV2", "AutoReloadVariable", "VarHandleOp"})


def round_robin(tasks: int) -> Callable[[Any], int]:
    turns = itertools.count()
    return lambda op: next(turns) % tasks


def op_type(op: Any) -> str:
    """The type of an op or a NodeDef. A real op's `node_def` is built on demand, so it comes last."""
    return getattr(op, "type", None) or str(getattr(op, "node_def", op).op)
