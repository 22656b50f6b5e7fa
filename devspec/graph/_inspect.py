"""Reading the devices of a file."""

import sys
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from devspec.graph._listing import PlaceLister
from devspec.graph._model import Model, Source
from devspec.graph._sites import find_sites
from devspec.graph._splice import Splicer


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


class Survey:
    """One reading of a model. With `rename`, its `splicer` is ready to write the renamed file."""

    def __init__(
        self, model: Model, rename: Callable[[str, bool], str | None] = lambda *_: None, log_limit: int = 0
    ) -> None:
        self.model = model
        self.sites: frozenset[int] = frozenset()
        self.splicer = Splicer(rename, self.sites, log_limit)
        model.walk(self.splicer)
        if self.splicer.may_have_sites and (sites := find_sites(model)):
            self.sites = sites
            self.splicer = Splicer(rename, sites, log_limit)
            model.walk(self.splicer)
        self.uses: Counter[tuple[str, bool]] = Counter()
        """Counts by name, and by whether the place may be blank."""
        for name, may_be_blank, count in self.splicer.counts():
            self.uses[name, may_be_blank] += count

    def counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for (name, _), count in self.uses.items():
            counts[name] += count
        return counts

    def locations(self, limit: int) -> list[Location]:
        lister = PlaceLister(self.sites, limit)
        self.model.walk(lister)
        return list(map(Location._make, lister.places))

    def examples(self, limit: int) -> dict[tuple[str, bool], list[Location]]:
        """The first places for each key of `uses`."""
        found: dict[tuple[str, bool], list[Location]] = {key: [] for key in self.uses}
        for place in self.locations(limit):
            found[place.device, place.kind not in ("attribute", "constant")].append(place)
        return {key: places[:limit] for key, places in found.items()}


def count_devices(source: Source, *, format: str | None = None) -> Counter[str]:
    """How often each device name occurs in a file, a SavedModel folder or bytes, as it is written there.

    >>> count_devices(b'node { device: "/gpu:0" } node { device: "/gpu:0" } node { }')
    Counter({'/gpu:0': 2})
    """
    return Survey(Model(source, format)).counts()


def locations(source: Source, *, format: str | None = None) -> list[Location]:
    """Every place that holds a device name.

    >>> locations(b'node { name: "sum" op: "Add" device: "/gpu:0" }')
    [Location(kind='node', function='', node='sum', op='Add', device='/gpu:0')]
    """
    return Survey(Model(source, format)).locations(sys.maxsize)
