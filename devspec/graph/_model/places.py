"""The places in a file that hold device names."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from devspec.graph._model.reading import tables
from devspec.graph._model.sites import find_sites
from devspec.graph._model.table import NodeTable
from devspec.graph._model.uses import USE_OF_ROLE, Use
from devspec.graph._storage.model import Model
from devspec.graph._wire.walk import Role


class Location(NamedTuple):
    """A place that holds a device name.

    `kind` is "node", "attribute", "constant", "variable" or "resource". `function` is "" outside the library.
    A variable has its name as `node` and no `op`; a resource has neither.

    >>> str(Location("node", "train_step", "MatMul_1", "MatMul", "/gpu:0"))
    'node "MatMul_1" in function "train_step"'
    """

    kind: str
    function: str
    node: str
    op: str
    device: str

    def __str__(self) -> str:
        holder = "an attribute of node" if self.kind == "attribute" else self.kind
        place = f'{holder} "{self.node}"' if self.node else f"an unnamed {self.kind}"
        return f'{place} in function "{self.function}"' if self.function else place


def location_of(table: NodeTable, row: int) -> Location:
    """The place of a row's own device, with the name that the file has there."""
    return table.location(row, Location)


def places_in(
    table: NodeTable,
    sites: frozenset[int],
    limit: int,
    wanted: Container[str] | None = None,
    scopes: Container[int] | None = None,
) -> Iterator[tuple[Location, Use]]:
    """At least the first `limit` places of each name in `wanted`, in the order of the file."""
    for row, text, role, _ in table.places(sites, limit, wanted, scopes):
        place, use = location_of(table, row), USE_OF_ROLE[role]
        if role in (Role.DEVICE, Role.OBJECT_DEVICE):
            yield place, use
            continue
        kind = "constant" if role == Role.CONSTANT else "attribute"
        yield from ((place._replace(kind=kind, device=name), use) for name in use.names_in(text))


def find_places(model: Model, limit: int) -> list[tuple[Location, Use]]:
    """The same for every graph of a model."""
    return [found for table in tables(model) for found in places_in(table, find_sites(table), limit)]


Location.__module__ = "devspec.graph._inspect"  # where the pickles of every release look for it
