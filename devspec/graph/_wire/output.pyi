from typing import final

@final
class SplicedFile:
    def _populate(self) -> None: ...
