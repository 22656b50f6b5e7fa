"""Recursion without Python's stack, because a model can nest its calls deeper than that stack allows."""

from collections.abc import Generator
from typing import Any, TypeVar

_T = TypeVar("_T")
Recursion = Generator[Any, Any, _T]
"""A recursive function written as a generator. It makes each call with `result = yield other(...)`."""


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
