"""What the name of a file says about it."""

import os

MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
"""In the order in which TensorFlow looks for them."""
MODEL_MARKERS = (*MODEL_FILES, "saved_model.cpb")
"""A folder with one of these is a SavedModel, even if devspec cannot read it."""
BINARY_SUFFIXES = (".pb", ".meta", ".graphdef")
_GRAPH_SUFFIXES = (*BINARY_SUFFIXES, ".pbtxt")
STAGING_PREFIX = ".devspec-"


def is_archive(path: str) -> bool:
    return path.lower().endswith((".tar", ".tar.gz", ".tgz", ".zip"))


def is_keras(path: str) -> bool:
    return path.lower().endswith(".keras")


def is_event_file(path: str) -> bool:
    return "tfevents" in os.path.basename(path) and not path.lower().endswith(_GRAPH_SUFFIXES)


def may_be_graph(path: str) -> bool:
    return path.lower().endswith(_GRAPH_SUFFIXES) or is_event_file(path)


def is_worth_a_look(path: str) -> bool:
    """Whether a search takes the file up. A Keras model is no graph, but must be counted as skipped."""
    return may_be_graph(path) or is_archive(path) or is_keras(path)


def is_staged(name: str) -> bool:
    return name.startswith(STAGING_PREFIX)


def is_litter(name: str) -> bool:
    """What macOS puts beside a file, or what a rewrite has not finished writing."""
    return name.startswith("._") or is_staged(name)
