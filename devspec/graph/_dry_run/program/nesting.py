"""Follows calls to any depth. Models can nest them deeper than Python's own stack allows."""

from collections.abc import Generator
from typing import Any, TypeVar

_T = TypeVar("_T")
Recursion = Generator[Any, Any, _T]
"""A function that calls another one of its kind with `result = yield other(...)`."""


def finish(outermost: Recursion[_T]) -> _T:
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
