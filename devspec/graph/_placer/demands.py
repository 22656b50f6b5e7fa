"""What a group of nodes asks of its device, and the rules by which two such demands become one."""

import dataclasses
import enum
import functools
from collections.abc import Callable, Sequence

from devspec._names import virtual_device
from devspec._runtime import ParsedName, conflicts, matches, overlay
from devspec.graph._placer.forms import Form
from devspec.graph._placer.kernels import KNOWN_TYPES
from devspec.graph._placer.order import Trait
from devspec.graph._placer.target import Target, address

Types = tuple[tuple[str, int], ...]
"""Device types, each with the priority of its kernel, the most preferred first."""

ANY = ParsedName()


class Clash(enum.IntEnum):
    NONE = 0
    MALFORMED = 1
    NO_KERNEL = 2
    """For any device type of the target."""
    NAMES = 3
    TYPES = 4
    UNPLACED = 5
    CYCLE = 6
    RECURSION = 7
    NO_KERNEL_ON_ITS_TASK = 8
    """The client's placer trusts a request for another task, which then fails to make the kernel."""


class Hardware(enum.IntEnum):
    """What the type in a group's names stands for. Two groups together have the greater."""

    OPEN = 0
    REAL = 1
    VIRTUAL = 2


@dataclasses.dataclass(frozen=True, eq=False)
class Demand:
    """Equal demands are one object, so that the rules' caches can go by identity."""

    requested: ParsedName
    resource: ParsedName
    """What the nodes that make its resources request. Soft placement never overrides this."""
    types: Types
    hardware: Hardware


class Rules:
    """`names` are the device names by their number in the table. `read` gives None for a malformed one.

    With `forgets_names`, only kernels keep groups apart.
    """

    def __init__(
        self,
        target: Target,
        soft: bool,
        names: Sequence[str],
        read: Callable[[str], ParsedName | None],
        forgets_names: bool = False,
    ) -> None:
        self.target, self.soft = target, soft
        self._names, self._read, self._forgets_names = names, read, forgets_names
        self._demand = functools.cache(Demand)
        self._all_types = _ranked(dict.fromkeys(target.types, 0))
        self.anywhere = self._demand(ANY, ANY, self._all_types, Hardware.OPEN)
        # The native loops call these for each node or edge.
        self.join = functools.cache(self._join)
        self.across_edge = functools.cache(self._across_edge)
        self.on_host = functools.cache(self._on_host)
        self.choose = functools.cache(self._choose)

    def start(self, device: int, form: Form) -> tuple[Demand, Clash]:
        """The demand of one node. After a clash it is left open, so that other causes are still found."""
        name = self._names[device]
        requested = self._read(name)
        clash = Clash.MALFORMED if requested is None else Clash.NONE
        requested = requested or ANY
        types = self._supported_types(form)
        is_remote = bool(conflicts(address(requested), self.target.client))
        if not types and is_remote and form.near_types.isdisjoint(self.target.types):
            types = ((requested.type, 0),) if requested.type else self._all_types
            clash = Clash.NO_KERNEL_ON_ITS_TASK
        elif not types:
            types, clash = self._all_types, Clash.NO_KERNEL
        hardware = (
            Hardware.REAL if requested.type else Hardware.VIRTUAL if virtual_device(name) else Hardware.OPEN
        )
        if self._forgets_names:
            requested = ANY
        resource = requested if form.traits & Trait.MAKES_RESOURCE else ANY
        return self._demand(requested, resource, types, hardware), clash

    def _supported_types(self, form: Form) -> Types:
        if form.priorities is None:
            return self._all_types
        return _ranked({name: form.priorities[name] for name in self.target.types if name in form.priorities})

    def _join(self, root: Demand, other: Demand) -> tuple[Demand, Clash]:
        resource = _merged(root.resource, other.resource, soft=False)
        requested = _merged(root.requested, other.requested, self.soft)
        if resource is None or requested is None:
            return root, Clash.NAMES
        types, hardware = _common(root.types, other.types), max(root.hardware, other.hardware)
        joined = self._demand(overlay(requested, resource), resource, types or root.types, hardware)
        return joined, Clash.NONE if types else Clash.TYPES

    def _across_edge(self, producer: Demand, consumer: Demand) -> Demand | None:
        """The consumer's demand as it must be for the join, or None if the edge joins nothing."""
        if (producer.hardware, consumer.hardware) == (Hardware.VIRTUAL, Hardware.REAL):
            return None  # it picks one part of a composite device
        if conflicts(producer.resource, consumer.resource) or not conflicts(
            producer.requested, consumer.requested
        ):
            return consumer
        requested = overlay(producer.requested, consumer.resource)
        return self._demand(requested, consumer.resource, consumer.types, consumer.hardware)

    def limit(self, outer: Demand, inner: Demand) -> tuple[Demand, Clash]:
        """For a group that gives a call's argument or takes its result. Types never clash here."""
        resource = _merged(outer.resource, inner.resource, soft=False)
        requested = _merged(outer.requested, inner.requested, self.soft)
        if resource is None or requested is None:
            return outer, Clash.NAMES
        types = _common(outer.types, inner.types) or outer.types
        return self._demand(requested, resource, types, outer.hardware), Clash.NONE

    def _on_host(self, demand: Demand) -> Demand:
        types = tuple(pair for pair in demand.types if pair[0] == "CPU") or demand.types
        return self._demand(demand.requested, demand.resource, types, demand.hardware)

    def _choose(self, demand: Demand, preferred: int | None) -> int | None:
        """The position of a device in `target.by_preference`: `preferred`, if that is a candidate."""
        types = [name for name, _ in demand.types]
        for wanted in self._requests(demand):
            typed = (wanted._replace(type=name) for name in types if wanted.type in (None, name))
            best = next((found for name in typed if (found := self.target.best(name)) is not None), None)
            if best is not None:
                device = None if preferred is None else self.target.by_preference[preferred]
                return preferred if device and device.type in types and matches(wanted, device) else best
        return None

    def _requests(self, demand: Demand) -> list[ParsedName]:
        """Soft placement forgets the type and index that no resource needs, and then those too."""
        requested, resource = demand.requested, demand.resource
        if not self.soft:
            return [requested]
        kept = requested._replace(
            type=None if resource.type is None else requested.type,
            id=None if resource.id is None else requested.id,
        )
        return [requested, kept, address(requested)]


def _merged(first: ParsedName, second: ParsedName, soft: bool) -> ParsedName | None:
    disputed, merged = set(conflicts(first, second)), overlay(first, second)
    if not disputed:
        return merged
    if not soft or disputed - {"type", "id"}:
        return None
    return address(merged) if "type" in disputed else merged._replace(id=None)


def _ranked(priorities: dict[str, int]) -> Types:
    def rank(name: str) -> tuple[int, int, str]:
        return -priorities[name], KNOWN_TYPES.index(name) if name in KNOWN_TYPES else len(KNOWN_TYPES), name

    return tuple((name, priorities[name]) for name in sorted(priorities, key=rank))


def _common(first: Types, second: Types) -> Types:
    """Priorities count if only one side has any, or if both rank the types alike."""
    shared = dict(first).keys() & dict(second).keys()
    sides = [tuple(pair for pair in side if pair[0] in shared) for side in (first, second)]
    ranking = [side for side in sides if any(priority for _, priority in side)]
    if len({tuple(name for name, _ in side) for side in ranking}) == 1:
        return ranking[0]
    return _ranked(dict.fromkeys(shared, 0))
