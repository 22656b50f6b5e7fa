from typing import Self, final

from devspec.graph._wire.moves import Moves
from devspec.graph._wire.splice import Splicer
from devspec.graph._wire.walk import Visitor

@final
class NodeEditor(Visitor):
    def __new__(cls, moves: Moves, edits: dict[int, str | None], is_text: bool, log_limit: int) -> Self: ...
    @property
    def splicer(self) -> Splicer: ...
