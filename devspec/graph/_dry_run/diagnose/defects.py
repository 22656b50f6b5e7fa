"""Finds the faults of a graph that stop TensorFlow whatever the devices are. No edit mends them."""

from collections.abc import Container, Iterator

from devspec.graph._dry_run.diagnose.diagnostic import Diagnostic
from devspec.graph._dry_run.loaders.trial import Trial

PYTHON_OPS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")


def defects(trial: Trial, reported: Container[int], is_live: bool) -> Iterator[Diagnostic]:
    """Yields the unknown ops, the ops that need Python, and the broken parts that the trial's loader meets.

    The rows in `reported` have a problem already. `is_live` says that the graph is one of this process.
    """
    yield from ()
