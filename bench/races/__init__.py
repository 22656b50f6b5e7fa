"""Every race and bound, by group. A group builds its inputs only as its entries are taken."""

from bench.races import check, columns, core, graph, large, mend, place, placement

GROUPS = {
    "core": core.entries,
    "placement": placement.entries,
    "graph": graph.entries,
    "large": large.entries,
    "check": check.entries,
    "place": place.entries,
    "mend": mend.entries,
    "columns": columns.entries,
}
