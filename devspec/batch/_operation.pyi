from typing import Self, final

from devspec._parse import _Device

@final
class Operation:
    def __new__(
        cls, errors: str, outer: _Device = None, inner: _Device = None, capitals: bool = False
    ) -> Self: ...
    @property
    def raises(self) -> bool: ...
    @property
    def keeps(self) -> bool: ...
