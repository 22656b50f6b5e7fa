"""Nodes that name one resource. TensorFlow finds a resource by its device, container and `shared_name`.

So nodes that move apart no longer share theirs, and nodes that come to one device start to.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from devspec._errors import shorten
from devspec._runtime import conflicts, parse_or_none
from devspec.graph._diagnose.diagnostic import Diagnostic
from devspec.graph._model.places import location_of
from devspec.graph._model.table import NodeTable
from devspec.graph._placer.demands import ANY
from devspec.graph._wire.walk import Role


def namesakes(table: NodeTable) -> list[list[int]]:
    strings, rows = table.strings(Role.RESOURCE_NAME), defaultdict(list)
    containers = {row: text for row, key, text in strings if key == "container"}
    for row, key, text in strings:
        if key == "shared_name":
            rows[containers.get(row), text].append(row)
    return [found for found in rows.values() if len(found) > 1]


def _are_apart(first: str, second: str) -> bool:
    return bool(conflicts(parse_or_none(first) or ANY, parse_or_none(second) or ANY))


def sharing_pairs(table: NodeTable) -> Iterator[tuple[int, int]]:
    """Enough pairs to link the nodes of each resource."""
    for rows in namesakes(table):
        first_by_name: dict[str, int] = {}
        for row in rows:
            yield row, first_by_name.setdefault(table.device(row), row)
        for (name, row), (other_name, other) in itertools.combinations(first_by_name.items(), 2):
            if not _are_apart(name, other_name):
                yield row, other


def merged_resource(table: NodeTable) -> Iterator[Diagnostic]:
    """The first two nodes that only their saved devices had kept from sharing a resource."""
    for rows in namesakes(table):
        moves = {(table.saved_device(row), table.device(row)): row for row in reversed(rows)}
        for (first, row), (second, other) in itertools.combinations(reversed(moves.items()), 2):
            if _are_apart(first[0], second[0]) and not _are_apart(first[1], second[1]):
                places = [location_of(table, row), location_of(table, other)]
                nodes = " and ".join(f"{place} on {shorten(place.device)}" for place in places)
                message = (
                    f"The {nodes} have the same `shared_name`. On one device they share one resource, which "
                    "can change what the model computes. The model needs a device for each."
                )
                yield Diagnostic("no_device", places[1].device, len(places), places, message, "shared_name")
                return
