from typing import Literal

from devspec.graph._walk import Reader

class BinaryReader(Reader):
    def sample(
        self, start: int, end: int, limit: int
    ) -> tuple[list[tuple[int, int, int, int]], Literal["cut", "broken"] | None]: ...
