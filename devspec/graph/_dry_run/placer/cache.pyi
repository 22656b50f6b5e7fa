from collections.abc import Callable
from typing import Self, final

@final
class PairCache:
    def __new__(cls, function: Callable[[int, int], int | tuple[int, int]]) -> Self: ...
