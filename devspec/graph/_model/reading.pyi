from collections.abc import Callable, Iterable, Iterator, Sequence

from devspec.graph._model.table import NodeTable
from devspec.graph._storage.model import Model

def tables(
    model: Model,
    wanted_attributes: Callable[[NodeTable, str], Iterable[str]] | None = None,
    required_attributes: Callable[[str], Sequence[str]] | None = None,
) -> Iterator[NodeTable]: ...
