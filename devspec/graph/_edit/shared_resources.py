"""Nodes that name one resource. TensorFlow finds a resource by its device, container and `shared_name`.

So nodes that move apart no longer share theirs, and nodes that come to one device start to.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from devspec._errors import shorten
from devspec._runtime import ParsedName, parse_or_none, set_fields
from devspec.graph._diagnose.diagnostic import Diagnostic
from devspec.graph._model.places import location_of
from devspec.graph._model.table import NodeTable
from devspec.graph._placer.names import ANY


def sharing_pairs(table: NodeTable) -> Iterator[tuple[int, int]]:
    """Enough pairs to link the nodes of each resource."""
    for rows in table.namesakes():
        for ones, others in _compatible_sets(table, rows):
            yield from ((row, others[0]) for row in ones)
            yield from ((row, ones[0]) for row in others)


def _compatible_sets(table: NodeTable, rows: list[int]) -> Iterator[tuple[list[int], list[int]]]:
    """Pairs of lists, such that each row of one may be on the same device as each row of the other."""
    by_shape = defaultdict(list)
    for row in rows:
        fields = set_fields(parse_or_none(table.device(row)) or ANY)
        by_shape[frozenset(fields)].append((row, fields))
    for shapes in itertools.combinations_with_replacement(by_shape, 2):
        shared = sorted(shapes[0] & shapes[1])
        sets: defaultdict[tuple[object, ...], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, shape in enumerate(shapes):
            for row, fields in by_shape[shape]:
                sets[tuple(map(fields.get, shared))][side].append(row)
        yield from filter(all, sets.values())


def _once_apart(table: NodeTable, ones: list[int], others: list[int]) -> Iterator[list[int]]:
    """Pairs of one row from each list, whose saved devices disagree."""
    for field in ParsedName._fields:
        by_value = [
            {getattr(parse_or_none(table.saved_device(row)) or ANY, field): row for row in reversed(rows)}
            for rows in (ones, others)
        ]
        samples = ([it for it in reversed(found.items()) if it[0] is not None][:2] for found in by_value)
        for (value, row), (other_value, other) in itertools.product(*samples):
            if value != other_value:
                yield sorted((row, other))


def merged_resource(table: NodeTable) -> Iterator[Diagnostic]:
    """The first two nodes that only their saved devices had kept from sharing a resource."""
    sets = (pair for rows in table.namesakes() for pair in _compatible_sets(table, rows))
    for rows in itertools.islice((found for pair in sets for found in _once_apart(table, *pair)), 1):
        places = [location_of(table, row) for row in rows]
        nodes = " and ".join(f"{place} on {shorten(place.device)}" for place in places)
        message = (
            f"The {nodes} have the same `shared_name`. On one device they share one resource, which "
            "can change what the model computes. The model needs a device for each."
        )
        yield Diagnostic("no_device", places[1].device, len(places), places, message, "shared_name")
