"""Where a model comes from: finding its file, opening it, and noticing when it changes."""

import contextlib
import contextvars
import io
import os
import stat
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any, NamedTuple, Protocol

from devspec._errors import wrong_type
from devspec.graph._errors import ChangedError, GraphError, NotAGraphError, located
from devspec.graph._storage import foreign, urls
from devspec.graph._storage.file_names import MODEL_FILES
from devspec.graph._storage.trees import DISK, Tree
from devspec.graph._wire import content
from devspec.graph._wire.content import Content

if TYPE_CHECKING:
    from devspec.graph._storage.remote import Object


class Folder(Protocol):
    """The folder of a SavedModel, wherever it is. A name is relative, and has forward slashes."""

    def size(self, name: str) -> int | None:
        """Returns the size of a file, 0 for anything else that is there, or None if nothing is."""

    def is_folder(self, name: str) -> bool:
        """Returns whether something is a folder. It is asked only about a name whose size is 0."""

    def read(self, name: str, size: int) -> bytes:
        """Returns the first `size` bytes of a file."""


class Member(NamedTuple):
    """A model from an archive. For a SavedModel, `path` is its folder and `file` is its graph file."""

    path: str
    file: str
    data: bytes | GraphError
    folder: Folder | None = None
    files: tuple[str, ...] = ()


class StoredModel(NamedTuple):
    """A model that a search has found. Every function of `devspec.graph` takes it as a source.

    `path` is also what `os.fspath` and `str` give. `files` has the path of each file that belongs to the
    model. The other fields are devspec's own.

    >>> import os
    >>> os.fspath(StoredModel("ranker/1", ("ranker/1/saved_model.pb",)))
    'ranker/1'
    """

    path: str
    files: tuple[str, ...] = ()
    may_be_other: bool = False
    """Whether a run skips this file, rather than failing, if it turns out to hold no graph."""
    link: str | None = None
    """The link to a folder that it lies behind. Nothing is written through such a link."""
    place: str | None = None
    """The destination that a mirror gave for this model. Its other files are already copied."""
    sharers: tuple[str, ...] = ()
    """The other SavedModels whose graph is a link to this model's."""
    member: Member | None = None
    """What has been read of it, if it is in an archive."""
    listed: tuple[tuple[str, int, str], ...] = ()
    """For a URL, the name, size and version of each of its objects, so that nobody lists them again."""
    is_copied_if_unchanged: bool = False
    """Whether a mirror copies the graph if nothing is written to `place`, which may save a download."""
    excluded_sharer: str | None = None
    """An excluded SavedModel whose graph is a link to this model's, so that neither may change."""

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"StoredModel({self.path!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredModel, tuple(self._replace(member=None))


StoredModel.__module__ = "devspec.graph"
_NOT_FOUND = StoredModel("")
"""The placeholder for a source that did not come from a search."""
model_in_hand = contextvars.ContextVar("model_in_hand", default=_NOT_FOUND)
"""The model that a run is working on, kept in case the user's function passes on only its path."""


def stored_model(source: object) -> StoredModel:
    if isinstance(source, StoredModel):
        return source
    model = model_in_hand.get()
    if model.path and isinstance(source, str | os.PathLike) and is_same(os.fsdecode(source), model.path):
        return model
    return _NOT_FOUND


class ProtobufMessage(Protocol):
    def SerializeToString(self) -> bytes: ...


class Graph(Protocol):
    def as_graph_def(self) -> ProtobufMessage: ...


class ConcreteFunction(Protocol):
    @property
    def graph(self) -> Graph: ...


Source = (
    str
    | os.PathLike[str]
    | bytes
    | bytearray
    | memoryview
    | IO[bytes]
    | io.BufferedIOBase
    | ProtobufMessage
    | Graph
    | ConcreteFunction
    | StoredModel
)

_MESSAGES = ("GraphDef", "MetaGraphDef", "SavedModel")
_COMPRESSING_MODULES = ("gzip", "bz2", "lzma", "zipfile", "compression")
_BLOCK_SIZE = 256 << 10
_MOST_INFLATED_IN_MEMORY = 16 << 20
_MOST_INFLATED_ON_DISK = 2 << 30
"""No graph is larger, and without a limit a small stream could fill the disk."""


class Origin(NamedTuple):
    """Where a model was read from. The paths are None for bytes, streams and objects in memory."""

    given: str | None = None
    """The path as the user gave it."""
    file: str | None = None
    """The file that is read: inside `given`, if that is a folder."""
    status: os.stat_result | None = None
    """The `stat` result of `file`, from just before it was read."""
    format: str | None = None
    """The format, if the source is a protobuf message and so its type is known."""
    is_live: bool = False
    """Whether the model is a graph or a function that this process has built."""
    folder: Folder | None = None
    """For a SavedModel in an archive or at a URL, the folder that has its other files."""
    stored: StoredModel = _NOT_FOUND
    """What a search knows of the model."""
    remote: "Object | None" = None
    """For a URL, the object that is read."""

    @property
    def is_a_file(self) -> bool:
        """Whether the model was read from a file or an object, and not from an archive or from memory."""
        return self.status is not None or self.remote is not None

    @property
    def is_folder(self) -> bool:
        return self.given != self.file

    @property
    def is_archived(self) -> bool:
        return self.file is not None and not self.is_a_file

    def is_at(self, path: str) -> bool:
        return self.file is not None and is_same(self.file, path)

    def require_unchanged(self) -> None:
        if self.remote:
            self.remote.require_unchanged()
        if not (self.file and self.status and stat.S_ISREG(self.status.st_mode)):
            return
        with contextlib.suppress(FileNotFoundError):
            if _is_same_version(os.stat(self.file), self.status):
                return
        raise ChangedError(
            located(self.file, "the file has changed since it was read. Run the rewrite again.")
        )


def open_source(source: Any, files: contextlib.ExitStack) -> tuple[Origin, Content]:
    """Opens any kind of source. A file that must stay open is added to `files`, which closes it."""
    if isinstance(source, bytes | bytearray | memoryview):
        return Origin(), Content(bytes(source), 0, None)
    if isinstance(source, str | os.PathLike):
        path = os.fsdecode(source)
        return _open_url(path, stored_model(source), files) if urls.is_url(path) else _open_path(path, files)
    if urls.is_open_file(source):  # one that decompresses
        source = files.enter_context(source)
    if hasattr(getattr(source, "cache", None), "fetcher") and getattr(source, "size", None) is not None:
        return _open_fsspec_file(source, files)
    if isinstance(source, Member):
        if isinstance(source.data, GraphError):
            raise source.data
        origin = Origin(source.path, source.file, folder=source.folder)
        return origin, Content(source.data, 0, source.file)
    if hasattr(source, "read"):
        return Origin(), _content_of_stream(source, files)
    if hasattr(source, "graph") and not hasattr(source, "op"):  # a ConcreteFunction, but no tensor
        source = source.graph
    message = source.as_graph_def() if hasattr(source, "as_graph_def") else source
    if not hasattr(message, "SerializeToString"):
        raise wrong_type(
            source, "a path or bytes, a binary file, a protobuf message, a graph or a concrete function"
        )
    kind = getattr(getattr(message, "DESCRIPTOR", None), "name", None)
    if kind not in (*_MESSAGES, None):
        raise NotAGraphError(f"this message is a {kind}, and no GraphDef, MetaGraphDef or SavedModel.")
    return Origin(format=kind and f"{kind}-binary", is_live=message is not source), Content(
        message.SerializeToString(), 0, None
    )


def _open_path(given: str, files: contextlib.ExitStack) -> tuple[Origin, Content]:
    path = _model_file(given, DISK) if os.path.isdir(given) else given
    file = files.enter_context(open(path, "rb", buffering=0))  # noqa: SIM115
    status = os.fstat(file.fileno())
    is_large = stat.S_ISREG(status.st_mode) and status.st_size > content.SMALL_SIZE
    return Origin(given, path, status), Content(file if is_large else file.readall(), status.st_size, path)


def _open_url(given: str, stored: StoredModel, files: contextlib.ExitStack) -> tuple[Origin, Content]:
    from devspec.graph._storage import listing, remote

    tree = (
        listing.Listing.restored(stored.path, stored.listed) if stored.listed else listing.Listing.at(given)
    )
    if tree.isdir(tree.top):
        found = tree.object(_model_file(tree.top, tree))
        origin = Origin(tree.top, found.url, folder=tree, remote=found)
    else:
        found = tree.object(tree.top)
        origin = Origin(found.url, found.url, folder=_folder_round(found.url), remote=found)
    if found.size <= content.SMALL_SIZE:
        return origin, Content(found.read_whole(), found.size, found.url)
    files.enter_context(_unchanged(found))
    file: Any = remote.RangeFile(found.url, found.size, found.read)
    return origin, Content(file, found.size, found.url)


@contextlib.contextmanager
def _unchanged(found: "Object") -> Iterator[None]:
    """Raises after the block if an object has changed, which is then also the cause of any fault in it."""
    try:
        yield
    except ValueError:
        found.require_unchanged()
        raise
    found.require_unchanged()


def _open_fsspec_file(file: Any, files: contextlib.ExitStack) -> tuple[Origin, Content]:
    from devspec.graph._storage import remote

    url = urls.of_fsspec(file)
    return Origin(folder=_folder_round(url)), _content_of_stream(remote.without_cache(file, url), files)


def _folder_round(url: str) -> Folder | None:
    from devspec.graph._storage.listing import UnlistedFolder

    return UnlistedFolder(urls.parent(url)) if os.path.basename(url) in MODEL_FILES else None


def _content_of_stream(stream: Any, files: contextlib.ExitStack) -> Content:
    """What is left of the stream. It is read on demand if it is large and can seek."""
    name = getattr(stream, "name", None) or getattr(stream, "path", None)
    label = urls.as_path(name) if isinstance(name, str) else "<stream>"
    if hasattr(stream, "readinto") and hasattr(stream, "seekable") and stream.seekable():
        start = stream.tell()
        if _is_compressed(stream) and (inflated := _inflated(stream, label, files)) is not None:
            return inflated
        stream.seek(0, os.SEEK_END)
        size = stream.tell() - start
        if size > content.SMALL_SIZE:
            return Content(stream, size, label, start)
        stream.seek(start)
    data = None if isinstance(stream, io.TextIOBase) else stream.read()
    if not isinstance(data, bytes | bytearray | memoryview):
        raise wrong_type(stream, "a file that is open in binary mode")
    return Content(bytes(data), 0, label)


def _is_compressed(stream: object) -> bool:
    """Whether a stream seeks by inflating its data again. It may be behind a buffer, or a tar's member."""
    raw = getattr(stream, "raw", None)
    layers = stream, raw, getattr(raw, "fileobj", None)
    modules = {kind.__module__.partition(".")[0] for layer in layers for kind in type(layer).__mro__}
    return not modules.isdisjoint(_COMPRESSING_MODULES)


def _inflated(stream: Any, label: str, files: contextlib.ExitStack) -> Content | None:
    """Inflates a stream once: into memory, or into a temporary file if it is large.

    Returns None for a stream that is too large to copy, which must then be read by seeking.
    """
    blocks: list[bytes] = []
    size = 0
    while size <= _MOST_INFLATED_IN_MEMORY:
        if not (block := stream.read(_BLOCK_SIZE)):
            return Content(b"".join(blocks), 0, label)
        blocks.append(block)
        size += len(block)
    import tempfile  # it is slow to import, and few sources need it

    copy = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    copy.writelines(blocks)
    blocks.clear()
    while block := stream.read(_BLOCK_SIZE):
        size += copy.write(block)
        if size > _MOST_INFLATED_ON_DISK:
            copy.close()
            return None
    return Content(copy, size, label)


def _model_file(folder: str, tree: Tree) -> str:
    for path in (urls.join(folder, name) for name in MODEL_FILES):
        if tree.isfile(path) or (tree is DISK and os.path.islink(path) and not os.path.exists(path)):
            return path
    raise foreign.foreign_folder(folder, tree)


def _is_same_version(now: os.stat_result, then: os.stat_result) -> bool:
    # `cp -p` can put the modification time back, but not the time of the last change. Windows has none.
    # The change time also moves when another hard link is replaced, so it is ignored in that case.
    has_change_time = os.name != "nt" and now.st_nlink == then.st_nlink
    fields = ["st_ino", "st_size", "st_mtime_ns", *(["st_ctime_ns"] if has_change_time else [])]
    return all(getattr(now, field) == getattr(then, field) for field in fields)


def is_same(first: str, second: str) -> bool:
    if urls.is_url(first) or urls.is_url(second):
        if not (urls.is_url(first) and urls.is_url(second)):
            return False
        from devspec.graph._storage.remote import is_within

        return is_within(first, second) and is_within(second, first)
    # Paths come first, because another process may replace or remove the file between two looks at it.
    if os.path.realpath(first) == os.path.realpath(second):
        return True
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)
