"""Reads the models inside a tar or zip archive, one at a time and without unpacking it to disk."""

import contextlib
import functools
import gzip
import io
import os
import posixpath
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from devspec.graph._errors import GraphError, NotAGraphError, located
from devspec.graph._storage import companions, file_names, foreign
from devspec.graph._storage.origin import Member

_LARGEST_MEMBER = 2**31 - 1
_LARGEST_HEADER = 16 << 20
"""The most bytes that may describe one member of a tar. `tarfile` holds them all in memory."""
_LARGEST_RATIO = 200
"""Real weights shrink by a tenth, and graphs about twentyfold. Zeros shrink a thousandfold."""
_ALWAYS_READ, _ALWAYS_SKIPPED = 256 << 20, 4 << 30
"""So many bytes may be read, or stepped over, whatever the size of the archive."""
_LINK = "this is a link, which is not followed inside an archive."
_MOST_KEPT = 64 << 20
"""The most bytes of small files that are kept from the first pass over a compressed tar."""
_FAULTS = (
    tarfile.TarError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    ValueError,
)


class _ArchiveEntry(NamedTuple):
    name: str
    size: int
    read: Callable[[], bytes]
    is_link: bool = False


def models_in(archive: str, only: str | None = None) -> Iterator[Member]:
    """Each member that has the name of a graph, or `only` the one with that path. They come in stored order.

    The whole archive is read through first, so nothing comes from one that is cut.
    """
    status = os.stat(archive)
    version = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _index(archive, version, threading.get_ident()).members(only)


class _Index:
    """Where the models of an archive are. It holds no file open."""

    def __init__(self, archive: str) -> None:
        self._archive, self._limit = archive, _ExpansionLimit(archive, os.path.getsize(archive))
        self._companions: dict[str, _ArchiveEntry] = {}
        """The members that may be the checkpoint or an asset of a SavedModel, and the folders of those."""
        self._room = 0
        """How many more bytes of them may be kept in memory."""
        found = {}
        with _naming_faults(archive):
            # Of two members with one name, unpacking leaves the later.
            for at, entry in enumerate(self._entries()):
                if _matters(entry.name):
                    found[entry.name] = at, entry
                if not {"variables", "assets"}.isdisjoint(entry.name.split("/")):
                    self._add_companion(entry)
        models = sorted((found[name], model) for name, model in _models(list(found)))
        self._models = [(entry, self._path(model)) for (_, entry), model in models]
        self._by_path = {
            os.path.normpath(known): [(entry, path)]
            for entry, path in self._models
            for known in (path, self._path(entry.name))
        }

    def _add_companion(self, entry: _ArchiveEntry) -> None:
        is_read_later = entry.name.endswith(companions.INDEX) or entry.size in companions.POINTER_SIZES
        if is_read_later and not entry.is_link and 0 < entry.size <= self._room:
            self._room -= entry.size
            entry = entry._replace(read=functools.partial(bytes, entry.read()))
        self._companions[entry.name] = entry
        folder = posixpath.dirname(entry.name)
        self._companions.setdefault(folder, _ArchiveEntry(folder, 0, bytes))

    def _path(self, name: str) -> str:
        return os.path.join(self._archive, *name.split("/")) if name else self._archive

    def _entries(self) -> Iterator[_ArchiveEntry]:
        file: Any = _ClosedFile(self._archive)
        head = file.read(64)
        file.seek(0)
        foreign.refuse_failed_download(self._archive, head)
        if head.startswith((b"PK\3\4", b"PK\5\6")):  # PyTorch's `.pth.tar` is a zip
            return _zip_entries(file, self._limit)
        if head.startswith(b"\x1f\x8b"):
            self._room = _MOST_KEPT  # each step back in this stream would start it again
            file = gzip.GzipFile(fileobj=file)
        return _tar_entries(file, self._limit)

    def members(self, only: str | None) -> Iterator[Member]:
        self._limit.renew()
        models = self._models if only is None else self._by_path.get(only, ())
        with _naming_faults(self._archive):
            for entry, path in models:
                file, (parent, name) = self._path(entry.name), posixpath.split(entry.name)
                folder = _ArchiveFolder(self._archive, parent, self._companions)
                yield Member(
                    path, file, _data(entry, file), folder if name in file_names.MODEL_FILES else None
                )


class _ArchiveFolder(NamedTuple):
    """The `Folder` of a SavedModel inside an archive. It raises for a file that it cannot look at."""

    archive: str
    home: str
    entries: dict[str, _ArchiveEntry]

    def size(self, name: str) -> int | None:
        path = self._member(name)
        if path in self.entries and not self.entries[path].is_link:
            return self.entries[path].size
        for linked in (path, self._member(name.partition("/")[0])):
            if linked in self.entries and self.entries[linked].is_link:
                raise self._error(linked, _LINK)
        return None

    def read(self, name: str, size: int) -> bytes:
        path = self._member(name)
        try:
            with _naming_faults(self.archive):
                return self.entries[path].read()[:size]
        except _UnreadError as error:
            raise self._error(path, str(error)) from None

    def _member(self, name: str) -> str:
        return _plain(posixpath.join(self.home, name))

    def _error(self, member: str, problem: str) -> GraphError:
        return GraphError(located(os.path.join(self.archive, *member.split("/")), problem))


@functools.lru_cache(maxsize=4)
def _index(archive: str, version: object, thread: int) -> _Index:
    """Kept, so that reading each model by its own path does not go through the whole archive each time."""
    return _Index(archive)


class _ClosedFile(io.RawIOBase):
    """Opens its file only for the length of a read."""

    def __init__(self, path: str) -> None:
        self._path, self._position = os.path.abspath(path), 0

    def read(self, size: int = -1) -> bytes:
        with open(self._path, "rb") as file:
            file.seek(self._position)
            data = file.read(size)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with open(self._path, "rb", buffering=0) as file:
            file.seek(self._position)
            self._position = file.seek(offset, whence)
        return self._position

    def seekable(self) -> bool:
        return True


def only_model_in(archive: str, is_model: Callable[[Member], bool]) -> Member:
    found, paths = None, []
    for member in filter(is_model, models_in(archive)):
        found = found or member
        paths.append(member.path)
    if found is None:
        raise no_model(archive)
    if len(paths) > 1:
        problem = f"the archive holds {len(paths):,} models. Name one, such as {min(paths)}"
        raise GraphError(located(archive, problem))
    return found


def no_model(archive: str) -> GraphError:
    return NotAGraphError(located(archive, "this is an archive that holds no TensorFlow graph."))


def _matters(name: str) -> bool:
    is_wanted = file_names.is_worth_a_look(name) or name.endswith(".cpb")
    return is_wanted and not any(map(file_names.is_litter, name.split("/")))


def _models(names: list[str]) -> Iterator[tuple[str, str]]:
    """Each name that is a model or the file of one, with that model. The rest of a SavedModel is left out."""
    present, file_of_folder = set(names), {}
    for folder in set(map(posixpath.dirname, names)):
        markers = [posixpath.join(folder, marker) for marker in file_names.MODEL_MARKERS]
        if found := [marker for marker in markers if marker in present]:
            file_of_folder[folder] = found[0]
    for name in names:
        folders = ("/".join(name.split("/")[:depth]) for depth in range(name.count("/") + 1))
        home = next((folder for folder in folders if folder in file_of_folder), None)
        if home is None or file_of_folder[home] == name:
            yield name, name if home is None else home


def _data(entry: _ArchiveEntry, file: str) -> bytes | GraphError:
    if file_names.is_archive(entry.name):
        return NotAGraphError(located(file, "this is an archive inside an archive, which is not opened."))
    if file_names.is_keras(entry.name):
        return NotAGraphError(located(file, f"this is {foreign.KERAS}."))
    if entry.name.endswith(".cpb"):
        return GraphError(located(file, f"this is {foreign.CHUNKED}."))
    if entry.size > _LARGEST_MEMBER:
        return GraphError(located(file, f"the member has {entry.size:,} bytes, over the limit of 2 GiB."))
    try:
        return entry.read()
    except _UnreadError as error:
        return GraphError(located(file, str(error)))


class _UnreadError(Exception):
    """One member cannot be read, but the others can."""


@contextlib.contextmanager
def _naming_faults(archive: str) -> Iterator[None]:
    try:
        yield
    except GraphError:
        raise
    except _FAULTS as error:
        raise GraphError(located(archive, f"the archive is cut, corrupt or locked: {error}")) from None


def _plain(name: str) -> str:
    return posixpath.normpath(name).lstrip("/")


def _zip_entries(file: IO[bytes], limit: "_ExpansionLimit") -> Iterator[_ArchiveEntry]:
    def read(info: zipfile.ZipInfo) -> bytes:
        # `zipfile` expands the other methods without a bound on memory.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise _UnreadError("this member is compressed by a method other than deflate. Unpack it first.")
        limit.read(info.file_size)
        with archive.open(info) as member:
            return member.read(info.file_size + 1)  # one more, so that its checksum is compared

    archive = zipfile.ZipFile(file)
    for info in archive.infolist():
        if not info.is_dir():
            yield _ArchiveEntry(
                _plain(info.filename.replace("\\", "/")), info.file_size, functools.partial(read, info)
            )


def _tar_entries(stream: io.BufferedIOBase, limit: "_ExpansionLimit") -> Iterator[_ArchiveEntry]:
    def read(info: tarfile.TarInfo) -> bytes:
        member = archive.extractfile(info) if info.isreg() else None
        if member is None:
            raise _UnreadError(_LINK)
        limit.read(info.size if info.issparse() else 0)  # the holes pass through no stream
        return member.read()

    watched: Any = _WatchedStream(stream, limit)
    archive = tarfile.TarFile(fileobj=watched)
    while info := archive.next():
        watched.header_room = None
        vars(archive)["members"].clear()  # a list of all would grow without bound
        if not info.isdir():
            yield _ArchiveEntry(_plain(info.name), info.size, functools.partial(read, info), not info.isreg())
        watched.header_room = _LARGEST_HEADER
    watched.header_room = None
    # `tarfile` takes a cut or broken header for the end of the archive.
    if not watched.read_an_end_marker:
        raise EOFError("it has no end marker")
    while watched.read(1 << 16):  # gzip compares its checksum at the very end
        pass


class _ExpansionLimit:
    """Refuses an archive that expands as no real one does, before the work is done."""

    def __init__(self, archive: str, size: int) -> None:
        self._archive, self._size = archive, size
        self._may_reach = _ALWAYS_SKIPPED + _LARGEST_RATIO * size
        self.renew()

    def renew(self) -> None:
        self._may_read = _ALWAYS_READ + _LARGEST_RATIO * self._size

    def read(self, size: int) -> None:
        self._may_read -= size
        self._require(self._may_read >= 0)

    def reach(self, offset: int) -> None:
        self._require(offset <= self._may_reach)

    def _require(self, is_within: bool) -> None:
        if not is_within:
            problem = (
                f"the archive expands past the limit of {_LARGEST_RATIO} times its size. Unpack it first."
            )
            raise GraphError(located(self._archive, problem))


class _WatchedStream:
    """What `tarfile` reads from. It would read a header of any size that the archive declares."""

    def __init__(self, stream: io.BufferedIOBase, limit: _ExpansionLimit) -> None:
        self._stream, self._limit, self.tell = stream, limit, stream.tell
        self.read_an_end_marker = False
        self.header_room: int | None = _LARGEST_HEADER
        """How much more the header that is being read may take, or None between headers."""

    def read(self, size: int) -> bytes:
        if self.header_room is not None:
            self.header_room -= size
            if self.header_room < 0:
                raise tarfile.ReadError(f"a header expands past the limit of {_LARGEST_HEADER >> 20} MiB")
        self._limit.read(size)
        data = self._stream.read(size)
        self.read_an_end_marker = data == bytes(tarfile.BLOCKSIZE)
        return data

    def seek(self, offset: int) -> int:
        self._limit.reach(offset)
        return self._stream.seek(offset)

    def seekable(self) -> bool:
        return True
