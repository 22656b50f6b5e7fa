"""Reads and rewrites the devices in GraphDef, MetaGraphDef and SavedModel files, without TensorFlow."""

from devspec.graph._check import Problem, check
from devspec.graph._errors import GraphError
from devspec.graph._inspect import Location, count_devices, locations
from devspec.graph._rewrite import Report, rewrite, rewrite_bytes
from devspec.graph._rules import canonical, clear, remap

__all__ = [
    "GraphError",
    "Location",
    "Problem",
    "Report",
    "canonical",
    "check",
    "clear",
    "count_devices",
    "locations",
    "remap",
    "rewrite",
    "rewrite_bytes",
]
