from collections.abc import Iterable, Mapping
from typing import Self, final

from devspec._parse import DeviceSpec
from devspec.graph._wire.splice import Shortcut

@final
class Editor:
    def __new__(
        cls, entries: Iterable[tuple[Mapping[str, object] | str, Mapping[str, object] | None]]
    ) -> Self: ...
    def edit(self, name: str, meaning: DeviceSpec | None, run: EditorInUse | None = None) -> str: ...

@final
class EditorInUse(Shortcut):
    def __new__(cls, editor: Editor) -> Self: ...
    def idle_entries(self) -> list[tuple[int, bool]]: ...
