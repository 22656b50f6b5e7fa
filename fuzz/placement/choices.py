"""Turns a fuzzer's bytes into decisions."""

from collections.abc import Sequence
from typing import TypeVar

_T = TypeVar("_T")


class Choices:
    """A reader that spends one byte on each decision. Past the end, it always takes the first option."""

    def __init__(self, data: bytes) -> None:
        self._unread = list(reversed(data))

    def has_more(self) -> bool:
        return bool(self._unread)

    def below(self, limit: int) -> int:
        return self._unread.pop() % limit if self._unread else 0

    def pick(self, options: Sequence[_T]) -> _T:
        return options[self.below(len(options))]

    def one_in(self, times: int) -> bool:
        return self.below(times) == times - 1
