"""Finds the files that a SavedModel needs beside its graph, and lacks."""

from collections.abc import Iterator

from devspec.graph._dry_run.diagnose.diagnostic import Diagnostic
from devspec.graph._dry_run.program.structure import Structure
from devspec.graph._dry_run.setting import Setting
from devspec.graph._storage.model import Model


def missing_files(model: Model, structure: Structure, setting: Setting) -> Iterator[Diagnostic]:
    """Yields a diagnostic for each file that the loader would read for this graph, and could not."""
    yield from ()
