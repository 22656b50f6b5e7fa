"""Runs recursive functions without Python's call stack, since a model's calls may nest too deeply for it."""

from collections.abc import Generator
from typing import Any, TypeVar

_T = TypeVar("_T")
Recursion = Generator[Any, Any, _T]
"""The return type of a recursive function that is written as a generator, so that `finish` can run it.

Where a plain function would say `result = other(...)`, such a function says `result = yield other(...)`.
"""


def finish(outermost: Recursion[_T]) -> _T:
    """Run a `Recursion` to its end, and return its result."""
    stack: list[Recursion[Any]] = [outermost]
    result: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as stop:
            stack.pop()
            result = stop.value
    return result  # type: ignore[no-any-return]
