from typing import final

@final
class Output:
    def _populate(self) -> None: ...
