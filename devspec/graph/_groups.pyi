from typing import final

from devspec.graph._listing import Gatherer

@final
class GroupFinder(Gatherer):
    @property
    def groups(self) -> list[list[tuple[str, str, str, str]]]: ...
