"""Every request to a store that is not on this machine. Only a URL loads this module, and with it fsspec.

Each fault is raised as an error that names the URL. fsspec's `exists`, `isdir` and `isfile` are never used,
since they take refused access for absence. Nor are its caches of listings and of blocks.
"""

import contextlib
import datetime
import errno
import io
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from devspec._system import signals
from devspec.graph._errors import ChangedError, GraphError, located
from devspec.graph._storage import urls
from devspec.graph._wire import content

_PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}
_VERSION_FIELDS = ("generation", "ETag", "etag", "mtime", "LastModified", "last_modified", "created")
"""What back ends call the things that change with an object's content, best first."""
_FIRST_READ, _LARGEST_READ = 8 << 10, 16 << 20
_ONE_REQUEST = 1 << 20
"""The most bytes that are trusted to come from one version. gcsfs may split a large read into several."""
_LARGEST_GAP = 64 << 10
"""To step over fewer bytes counts as reading straight on, since a request costs more than they do."""
_MOST_KEPT_BYTES, _MOST_KEPT_RANGES = 24 << 20, 1024

_used_filesystems: dict[int, Any] = {}
"""Keeps each alive in a forked worker too, where its finalizer would close the parent's connections."""


class MissingPackageError(ImportError, ValueError):
    """The error for a URL whose package is not installed."""


def _resolve(url: str) -> tuple[Any, str]:
    """Returns the file system of a URL, and its path there. fsspec makes a new one in each process."""
    filesystem, whole = getattr(url, "filesystem", None), urls.with_secrets(url)
    if filesystem is None:
        if isinstance(url, urls.Url) and re.search("[/?#]", url.user):
            # A back end would take the start of the password for a host, and quote it in its error.
            raise GraphError(
                f"{url.partition('://')[0]}://...: this URL has a /, ? or # before its last @, so it is not "
                "clear where a password ends. In a password, write these as %2F, %3F and %23. If the @ is in "
                "the path, write %40 for HTTP, and otherwise put the password and port in fsspec's settings."
            )
        kind = _filesystem_class(url)
        # `url_to_fs` would take a `::` in a key for a chain of file systems.
        filesystem = kind(**kind._get_kwargs_from_urls(whole))
        _used_filesystems[id(filesystem)] = filesystem
    return filesystem, filesystem._strip_protocol(whole)


def _filesystem_class(url: str) -> Any:
    scheme = url.partition("://")[0]
    package = _PACKAGES.get(scheme)
    try:
        import fsspec
    except ImportError:
        problem = f"a URL needs the package fsspec. Run: pip install fsspec {package or ''}"
        raise MissingPackageError(located(url, problem.rstrip())) from None
    try:
        return fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        advice = f"the package {package}. Run: pip install {package}" if package else f"a package. {error}"
        raise MissingPackageError(located(url, f"{scheme}:// needs {advice}")) from None
    except ValueError:
        raise GraphError(located(url, f"fsspec knows no file system for {scheme}://.")) from None


@contextlib.contextmanager
def _naming_faults(url: str, *others: str) -> Iterator[None]:
    """Turns whatever a back end raises into an `OSError` for the URL, without its secrets or the others'."""
    signals.check_if_allowed()  # a signal cannot interrupt a thread, which so stops between its requests
    try:
        yield
    except (GraphError, MissingPackageError, MemoryError):
        raise
    except FileNotFoundError:
        raise absent(url) from None
    except Exception as error:
        if type(error).__name__ == "FileExpired":  # from an open file of s3fs
            raise _changed(url) from None
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        for each in (url, *others):
            if isinstance(each, urls.Url):
                for secret in filter(None, (each.user, each.query, each.user.partition(":")[2][:-1])):
                    cause = cause.replace(secret, "")
        cause = " ".join(re.sub(r"(://)(?:[^/\s]*@)?([^\s?]*)(\?[^\s'\"]*)?", r"\1\2", cause).split())
        if isinstance(error, PermissionError):
            raise PermissionError(errno.EACCES, f"{os.strerror(errno.EACCES)}: {cause}", str(url)) from None
        raise OSError(errno.EIO, cause, str(url)) from None


def absent(url: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(url))


def _changed(url: str) -> GraphError:
    return ChangedError(located(url, "the object has changed while it was being read. Run it again."))


class Object(NamedTuple):
    """A file of a remote store, as it was when it was listed. `version` is its ETag or its time."""

    url: str
    size: int
    version: str

    def read(self, start: int = 0, end: int | None = None) -> bytes:
        """Returns a range. A read to the end asks for a byte more, to see if it has grown."""
        end = self.size if end is None else min(end, self.size)
        if start >= end:
            return b""
        try:
            with _naming_faults(self.url):
                filesystem, path = _resolve(self.url)
                data = bytes(filesystem.cat_file(path, start=start, end=end + (end == self.size)))
        except OSError as error:
            if start and error.errno == errno.EIO:  # as for a range past the end of an object that shrank
                self.require_unchanged()
            raise
        if len(data) != end - start:
            raise _changed(self.url)
        return data

    def read_whole(self) -> bytes:
        data = self.read()
        if self.size > _ONE_REQUEST:
            self.require_unchanged()
        return data

    def blocks(self) -> Iterator[bytes]:
        return (self.read(start, start + _LARGEST_READ) for start in range(0, self.size, _LARGEST_READ))

    def require_unchanged(self) -> None:
        if object_at(self.url) != self:
            raise _changed(self.url)

    def open(self) -> "RangeFile":
        """Returns a file that may outlive any `with` block, so it checks the version after each request."""
        if self.size <= content.SMALL_SIZE:
            return RangeFile(self.url, self.size, lambda start, end: self.read_whole(), is_read_whole=True)

        def fetch(start: int, end: int) -> bytes:
            data = self.read(start, end)
            self.require_unchanged()
            return data

        return RangeFile(self.url, self.size, fetch)


def _object(url: str, details: dict[str, Any]) -> Object:
    version = next((details[field] for field in _VERSION_FIELDS if details.get(field)), "")
    if isinstance(version, datetime.datetime):  # a listing may give as a number what `info` gives as a date
        version = version.timestamp()
    if details.get("size") is None:
        raise GraphError(located(url, "the server does not give the file's size. Download it first."))
    return Object(url, details["size"], str(version).strip('"'))


def _details(url: str) -> dict[str, Any]:
    """Returns what the back end knows of a URL, or {} if nothing is there."""
    with contextlib.suppress(FileNotFoundError), _naming_faults(url):
        filesystem, path = _resolve(url)
        filesystem.invalidate_cache()
        return dict(filesystem.info(path))
    return {}


def object_at(url: str) -> Object | None:
    details = _details(url)
    return _object(url, details) if details and details["type"] != "directory" else None


def is_folder(url: str) -> bool:
    return _details(url).get("type") == "directory"


def can_be_read(url: str) -> bool:
    """Whether an object that is not empty is there and may be read. Unlike `object_at`, it lists nothing."""
    with contextlib.suppress(FileNotFoundError, PermissionError), _naming_faults(url):
        filesystem, path = _resolve(url)
        filesystem.cat_file(path, start=0, end=1)
        return True
    return False


def objects_under(url: str) -> dict[str, Object]:
    """Lists all that lies under a URL, by name. A name that ends in a slash stands for a folder.

    The name "" is the object at the URL itself, which is given only if nothing lies under it.
    """
    found: dict[str, Any] = {}
    with _naming_faults(url):
        filesystem, path = _resolve(url)
        from fsspec import AbstractFileSystem

        # The `find` that back ends inherit passes over a folder that it cannot list, unless told not to.
        is_inherited = not filesystem.async_impl and type(filesystem).find is AbstractFileSystem.find
        filesystem.invalidate_cache()
        with contextlib.suppress(FileNotFoundError):
            found = filesystem.find(path, detail=True, **({"on_error": "raise"} if is_inherited else {}))
        filesystem.invalidate_cache()
    prefix, objects = path.rstrip("/") + "/", {}
    for key, details in found.items():
        if key.startswith(prefix):
            name = key.removeprefix(prefix) or "/"
            name += "/" if details["type"] == "directory" and not name.endswith("/") else ""
            objects[name] = _object(urls.join(url, name), details)
    if not objects and found.get(path, {}).get("type") == "file":
        return {"": _object(url, found[path])}
    return objects


def real_url(url: str) -> str:
    """Returns one spelling for all those of a URL, such as `s3a://bucket/key/` for `s3://bucket/key`."""
    with _naming_faults(url):
        kind = getattr(url, "filesystem", None) or _filesystem_class(url)
        path = kind._strip_protocol(str(url))
    if urls.is_url(path):
        return str(path)
    scheme = kind.protocol if isinstance(kind.protocol, str) else kind.protocol[0]
    host = kind._get_kwargs_from_urls(str(url)).get("host", "")
    return f"{scheme}://{posixpath.join(host, path.strip('/'))}"


def is_within(url: str, folder: str) -> bool:
    """Whether a URL may be `folder` or lie under it. Like some services, this resolves `..` and `//`."""
    inner, outer = (posixpath.normpath(real_url(each)) + "/" for each in (url, folder))
    return inner.startswith(outer)


def is_one_service(first: str, second: str) -> bool:
    if not (urls.is_url(first) and urls.is_url(second)):
        return False
    with _naming_faults(second, first):
        return _resolve(first)[0] is _resolve(second)[0]


def upload(local: str, url: str) -> None:
    with _naming_faults(url):
        filesystem, path = _resolve(url)
        filesystem.put_file(local, path)


def copy(original: Object, url: str) -> None:
    """Has the service copy an object within itself."""
    try:
        with _naming_faults(url, original.url):
            filesystem, path = _resolve(url)
            filesystem.cp_file(_resolve(original.url)[1], path)
    except OSError:
        original.read(0, 1)  # which names the original, if the fault lies there
        raise


def remove(url: str) -> None:
    with contextlib.suppress(FileNotFoundError), _naming_faults(url):
        filesystem, path = _resolve(url)
        filesystem.rm_file(path)


def without_cache(file: Any, url: str) -> "RangeFile":
    """Returns a reader for an open file of fsspec, whose own cache would read far ahead over the weights."""

    def fetch(start: int, end: int) -> bytes:
        with _naming_faults(url):
            data = bytes(file.cache.fetcher(start, end))
        if len(data) != end - start:
            raise _changed(url)
        return data

    ranges = RangeFile(url, file.size, fetch)
    ranges.seek(file.tell())
    return ranges


class RangeFile(io.RawIOBase):
    """A file that is fetched by ranges, which double while reading goes straight on and reset at a jump.

    The latest ranges are kept, since a graph is walked more than once.
    """

    def __init__(
        self, name: str, size: int, fetch: Callable[[int, int], bytes], is_read_whole: bool = False
    ) -> None:
        self.name, self._size, self._fetch, self._is_read_whole = name, size, fetch, is_read_whole
        self._position = self._bytes_ahead = self._end_of_last_range = 0
        self._ranges: dict[int, bytes] = {}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL), str(self.name))
        self._position = position
        return position

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position))

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)[: max(0, self._size - self._position)]
        done = 0
        while done < len(view):
            start, data = self._range_here(len(view) - done)
            part = memoryview(data)[self._position - start :][: len(view) - done]
            view[done : done + len(part)] = part
            done, self._position = done + len(part), self._position + len(part)
            self._end_of_last_range = start + len(data)
        return done

    def _range_here(self, wanted: int) -> tuple[int, bytes]:
        """Returns the start and the bytes of a range that holds the current position."""
        for start, data in reversed(self._ranges.items()):
            if start <= self._position < start + len(data):
                return start, data
        is_straight_on = 0 <= self._position - self._end_of_last_range <= _LARGEST_GAP
        size = max(2 * self._bytes_ahead if is_straight_on else 0, wanted, _FIRST_READ)
        self._bytes_ahead = min(size, _LARGEST_READ)
        start, end = self._position, min(self._position + self._bytes_ahead, self._size)
        if self._is_read_whole:
            start, end = 0, self._size
        data = self._ranges[start] = self._fetch(start, end)
        while (
            len(self._ranges) > _MOST_KEPT_RANGES or sum(map(len, self._ranges.values())) > _MOST_KEPT_BYTES
        ):
            del self._ranges[next(iter(self._ranges))]
        return start, data
