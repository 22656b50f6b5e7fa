from collections.abc import Container
from typing import Self, final

from devspec.graph._dry_run.placer.assignment import Assignment
from devspec.graph._dry_run.placer.flat import Flat
from devspec.graph._dry_run.placer.names import Names
from devspec.graph._dry_run.program.functions import Fate
from devspec.graph._dry_run.program.structure import Structure

@final
class Inliner:
    def __new__(cls, structure: Structure, names: Names, by_python: bool) -> Self: ...
    @property
    def flat(self) -> Flat: ...
    def add_scope(self, scope: int, only_device: int = 0) -> None: ...
    def node_of(self, row: int) -> int: ...
    def add_part(
        self,
        whole: Flat,
        targets: list[int] | None,
        fed: Container[tuple[int, int]],
        placed: Assignment | None,
    ) -> None: ...
    def expand(self, fates: Container[Fate]) -> bool: ...
