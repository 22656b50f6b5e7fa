from typing import Literal, final

from typing_extensions import disjoint_base

from devspec.graph._wire.walk import Reader

@disjoint_base
class BinaryReader(Reader):
    has_fast_case: bool
    def sample(
        self, start: int, end: int, limit: int
    ) -> tuple[list[tuple[int, int, int, int]], Literal["cut", "broken"] | None]: ...

def starts_with_record(data: bytes) -> bool: ...

@final
class EventReader(BinaryReader): ...
