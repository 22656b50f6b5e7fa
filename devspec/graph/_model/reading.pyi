from collections.abc import Callable, Iterable, Iterator

from devspec.graph._model.table import NodeTable
from devspec.graph._storage.model import Model

def tables(
    model: Model, wanted_attributes: Callable[[NodeTable, str], Iterable[str]] | None = None
) -> Iterator[NodeTable]: ...
