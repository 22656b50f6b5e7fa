from collections.abc import Collection
from typing import Self, final

@final
class ResourceScreen:
    def __new__(cls, ops: Collection[str], empty_name_ops: Collection[str], anonymous_name: str) -> Self: ...
    def may_have_namesakes(self) -> bool: ...
