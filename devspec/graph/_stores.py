"""Folders and archives that hold many models. Only `find` is public; the command uses the rest."""

import os
import warnings
from collections.abc import Iterator

from devspec.graph._errors import GraphError, GraphWarning, NotAGraphError
from devspec.graph._storage import file_names
from devspec.graph._storage.identify import format_words
from devspec.graph._storage.mirror import Mirror
from devspec.graph._storage.model import FoundPath, archive_around, is_another_kind
from devspec.graph._storage.origin import Source
from devspec.graph._storage.search import Candidate, candidates
from devspec.graph._storage.streams import is_stream

__all__ = [
    "Candidate",
    "FoundPath",
    "Mirror",
    "candidates",
    "file_holding",
    "find",
    "format_words",
    "is_read_only",
    "is_stream",
    "representatives",
    "share_a_file",
    "sources_at",
]


def find(folder: str | os.PathLike[str]) -> list[str]:
    """The path of every model under a folder, sorted. A SavedModel's folder is one model.

    A model inside an archive has a path such as `hub.tar.gz/1`, which every function takes as a source.
    Files of other kinds are left out. A damaged model is listed, and raises when it is read.
    Links to folders are followed, and each real folder is searched once.
    A folder that cannot be read gets a warning.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as store:
    ...     for name, text in [("graph.pbtxt", "node {}"), ("labels.pbtxt", "item {}")]:
    ...         _ = pathlib.Path(store, name).write_text(text)
    ...     [pathlib.Path(path).name for path in find(store)]
    ['graph.pbtxt']
    """
    top = os.fsdecode(folder)
    os.stat(top)
    paths = []
    found = candidates(top, follow_links=True) if os.path.isdir(top) else [Candidate(top)]
    for path, error, _ in found:
        if error and path == top:
            raise error
        if error:
            warnings.warn(GraphWarning(f"{path}: this folder is left out: {error.strerror}"), stacklevel=2)
            continue
        try:
            paths += [label for label, source in sources_at(path) if not is_another_kind(source)]
        except NotAGraphError:
            pass
        except (GraphError, OSError):
            paths.append(path)
    return sorted(paths)


def sources_at(path: str) -> Iterator[tuple[str, Source]]:
    """The path and the source of the model at `path`, or of each that may be one in the archive there."""
    if not (file_names.is_archive(path) and os.path.isfile(path)):
        yield path, path
        return
    from devspec.graph._storage import archives

    is_empty = True
    for member in archives.models_in(path):
        is_empty = False
        yield member.path, member
    if is_empty:
        raise archives.no_model(path)


def is_read_only(path: str) -> bool:
    return not os.path.isdir(path) and (file_names.is_archive(path) or file_names.is_event_file(path))


def file_holding(model: str) -> str | None:
    """Returns the file that a model is read from: a folder's graph, a member's archive, or the path itself.

    It is None for a folder that has no graph.
    """
    if os.path.isdir(model):
        inside = (os.path.join(model, name) for name in file_names.MODEL_MARKERS)
        return next(filter(os.path.lexists, inside), None)
    return archive_around(model) or model


def representatives(paths: list[str], rewrites: bool) -> list[int]:
    """For each path, the position of the one that stands for it, so that each model is met once.

    Two folders that share one graph are one model to a rewrite. To a reader they are two, since their other
    files may differ.
    """
    files = list(map(_file_of if rewrites else _real_model, paths))
    first_by_file: dict[str, int] = {}
    for at in sorted(range(len(paths)), key=lambda at: os.path.islink(paths[at])):
        first_by_file.setdefault(files[at], at)
    # A folder's file may be a link. Its rewrite would replace the link, unless its target is a model here.
    return [first_by_file.get(os.path.realpath(file), first_by_file[file]) for file in files]


def share_a_file(paths: list[str]) -> bool:
    """Whether some of the models are hard links of one file."""
    files = [os.stat(file) for file in map(_file_of, paths) if os.path.isfile(file)]
    return len({(file.st_dev, file.st_ino) for file in files}) < len(files)


def _real_model(path: str) -> str:
    """Returns the real path of a model, which for a SavedModel is that of its folder."""
    for file in (path, os.path.realpath(path)):
        if os.path.basename(file) == file_names.MODEL_FILES[0]:
            return os.path.realpath(os.path.dirname(file))
    return os.path.realpath(path)


def _file_of(path: str) -> str:
    """The file that a rewrite in place would replace."""
    inside = [os.path.join(os.path.realpath(path), name) for name in file_names.MODEL_FILES]
    return next(filter(os.path.isfile, inside), os.path.realpath(path))
