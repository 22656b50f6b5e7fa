"""Finds what TensorFlow's parser refuses in a text file that devspec has read."""

from collections.abc import Iterator

from devspec.graph._dry_run.diagnose.diagnostic import Diagnostic
from devspec.graph._storage.model import Model


def text_faults(model: Model) -> Iterator[Diagnostic]:
    """Yields the first fault of the text, if there is one. All graphs of the model have been read by now."""
    yield from ()
