"""Writes files and SavedModel folders so that a failure leaves what was there."""

import contextlib
import errno
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import IO

from devspec import _signals
from devspec.graph._errors import GraphError, located
from devspec.graph._notices import Notice
from devspec.graph._storage.file_names import MODEL_FILES
from devspec.graph._storage.origin import Origin, is_same

Writer = Callable[[IO[bytes]], object]

_FINGERPRINT = "fingerprint.pb"
_OUTDATED = "it describes the model as it was"
_DESCRIPTOR_FOLDER = r"/dev/fd|/proc/\d+(/task/\d+)?/fd"
_MOST_LINKS = 40
"""In a row. Linux follows no more, and a loop of links must end."""


def refuse_stream_in_place(source: str, destination: str) -> None:
    """Call this before reading: a pipe would be waited on for ever, and a descriptor would get two graphs."""
    if not is_stream(destination):
        return
    # Under two names, a terminal or a socket is an input and an output that do not meet.
    is_read_back = is_same(source, destination) and (
        os.path.isfile(destination) or stat.S_ISFIFO(os.stat(destination).st_mode)
    )
    if source == destination or is_read_back:
        raise ValueError(
            f"{destination}: a pipe, a device or an open descriptor cannot be rewritten in place. "
            "Write the result to another path."
        )


def save(origin: Origin, destination: str, write: Writer, is_changed: bool) -> list[Notice]:
    """Returns warnings. If the model's file has changed since it was read, nothing is replaced."""
    if not destination:
        raise ValueError("the path of the output is empty")
    source, file = origin.given, origin.file
    warnings = []
    if source and file and origin.is_folder:
        others = [name for name in MODEL_FILES[1:] if name != os.path.basename(file)]
        for name in others:
            if is_changed and os.path.exists(os.path.join(source, name)):
                why = f"TensorFlow reads {os.path.basename(file)} first"
                warnings.append(Notice(f"{name} is left as it was: {why}"))
        if not is_same(source, destination):
            _copy_folder(source, file, destination, write, is_changed, origin)
            if is_changed and os.path.exists(os.path.join(source, _FINGERPRINT)):
                warnings.append(Notice(f"{_FINGERPRINT} is left out, because {_OUTDATED}"))
            return warnings
        # The folder is what was named. A link in it may lead into a store that other models share.
        destination = target = file
    else:
        target = os.path.realpath(destination)
    if not is_changed and origin.is_at(destination):
        origin.require_unchanged()
        return warnings
    stale = {
        os.path.join(os.path.realpath(os.path.dirname(path)), _FINGERPRINT): os.path.dirname(path)
        for path in (target, destination)
        if is_changed and _is_model_of_its_folder(path)
    }
    stale = {path: folder for path, folder in stale.items() if os.path.lexists(path)}
    _replace_file(destination, target, write, origin, list(stale))
    removed = f"{_FINGERPRINT} is removed, because {_OUTDATED}"
    return warnings + [Notice(os.path.join(folder, removed), brief=removed) for folder in stale.values()]


@contextlib.contextmanager
def _locked_if_at(origin: Origin, target: str) -> Iterator[None]:
    """Keep other rewrites from replacing the file between our last look at it and our rename.

    A lock is a name that only one process can create, which works on Windows and NFS as `flock` does not.
    It is the same by whatever path the file was reached, but not for another hard link, which is replaced
    on its own.
    """
    if not (origin.status and origin.is_at(target)):
        yield
        return
    folder, name = os.path.split(target)
    link = zlib.crc32(os.fsencode(name.casefold()))
    lock = os.path.join(folder, f".devspec-{origin.status.st_ino}-{link:08x}.lock")
    try:
        os.close(os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        problem = f"another rewrite is changing the file. Try again, or if none is running, remove {lock}"
        raise GraphError(located(origin.file, problem)) from None
    try:
        yield
    finally:
        os.remove(lock)


def is_stream(path: str) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor, over which no file can be renamed."""
    if os.path.isdir(path):
        return False
    with contextlib.suppress(OSError):
        if not stat.S_ISREG(os.stat(path).st_mode):
            return True
    for _ in range(_MOST_LINKS):  # one at a time, since `realpath` would go on to the descriptor's file
        folder = os.path.realpath(os.path.dirname(path))
        if re.fullmatch(_DESCRIPTOR_FOLDER, folder):
            return True
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return False


def _is_model_of_its_folder(path: str) -> bool:
    folder, name = os.path.split(path)
    present = [found for found in MODEL_FILES if found == name or os.path.exists(os.path.join(folder, found))]
    return present[:1] == [name]


@contextlib.contextmanager
def _staged(
    destination: str, target: str, remove: Callable[[str], None], origin: Origin, stale: Sequence[str] = ()
) -> Iterator[str]:
    """A free path beside `target`. What the block puts there takes its place, or is removed.

    Errors name `destination`, which is the path as the user knows it.
    """
    staging = os.path.join(os.path.dirname(target), f".devspec-{os.urandom(8).hex()}")
    try:
        yield staging
        with _signals.held(), _locked_if_at(origin, target):
            origin.require_unchanged()
            _replace(staging, target, stale)
        for folder in {os.path.dirname(path) for path in (target, *stale)}:
            _flush_folder(folder or os.curdir)
    except BaseException as error:
        with contextlib.suppress(OSError):
            remove(staging)
        if isinstance(error, OSError) and error.errno and str(error.filename or staging).startswith(staging):
            raise OSError(error.errno, error.strerror, destination) from None
        raise


def _replace(staging: str, target: str, stale: Sequence[str]) -> None:
    """The `stale` files go first. If they stayed after an interrupt, a second run would see nothing to do."""
    hidden = {
        path: os.path.join(os.path.dirname(path), os.path.basename(staging) + "-stale") for path in stale
    }
    try:
        for path in stale:
            with contextlib.suppress(FileNotFoundError):
                os.replace(path, hidden[path])
        os.replace(staging, target)
    finally:
        for path in filter(lambda path: os.path.lexists(hidden[path]), stale):
            if os.path.lexists(staging):
                os.replace(hidden[path], path)
            else:
                os.remove(hidden[path])


def _write_new(path: str, write: Writer, like: str | None) -> None:
    """Create a file with the mode and, if allowed, the owner of `like`, and get it onto the disk."""
    status = os.stat(like) if like and os.path.isfile(like) else None
    with open(
        path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if status else 0o666)
    ) as file:
        write(file)
        file.flush()
        os.fsync(file.fileno())
    if status:
        if hasattr(os, "chown"):
            with contextlib.suppress(OSError):
                os.chown(path, status.st_uid, status.st_gid)
        os.chmod(path, stat.S_IMODE(status.st_mode))


def _replace_file(destination: str, target: str, write: Writer, origin: Origin, stale: list[str]) -> None:
    if destination.endswith(("/", os.sep)) or os.path.isdir(destination):
        raise IsADirectoryError(errno.EISDIR, "the output of a file must be a file", destination)
    if is_stream(destination):
        _append(destination, write)
        origin.require_unchanged()
        return
    with _staged(destination, target, os.remove, origin, stale) as staging:
        _write_new(staging, write, destination if os.path.exists(destination) else origin.file)


def _append(destination: str, write: Writer) -> None:
    try:
        with open(destination, "ab") as file:
            write(file)
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = destination
        raise


def _copy_folder(
    source: str, file: str, destination: str, write: Writer, is_changed: bool, origin: Origin
) -> None:
    import shutil  # slow to import, and most rewrites are of one file

    if os.path.lexists(destination):
        raise FileExistsError(
            errno.EEXIST, "it exists, and a SavedModel is written only to a new folder", destination
        )
    if os.path.realpath(destination).startswith(os.path.join(os.path.realpath(source), "")):
        raise ValueError(f"{destination}: the output cannot be inside the model's own folder")
    left_out = {os.path.basename(file), *([_FINGERPRINT] if is_changed else [])}
    with _staged(destination, os.path.realpath(destination), shutil.rmtree, origin) as staging:
        folders = _copy_tree(source, staging, left_out)
        _write_new(os.path.join(staging, os.path.basename(file)), write, file)
        for folder, copy in folders:  # last, because a folder may be read-only
            _flush_folder(copy)
            shutil.copymode(folder, copy)


def _copy_tree(source: str, copy: str, left_out: set[str]) -> list[tuple[str, str]]:
    """Copy what links lead to, and stop at the first error, which `shutil.copytree` does not do.

    Returns each folder with its copy, the innermost first.
    """
    os.mkdir(copy, 0o700)
    folders = []
    for name in sorted(set(os.listdir(source)) - left_out):
        original, target = os.path.join(source, name), os.path.join(copy, name)
        if os.path.isdir(original):
            folders += _copy_tree(original, target, set())
        else:
            _copy_file(original, target)
    return [*folders, (source, copy)]


def _copy_file(source: str, copy: str) -> None:
    import shutil

    shutil.copyfile(source, copy)
    with open(copy, "ab") as file:  # Windows flushes only a file that is open for writing
        os.fsync(file.fileno())
    shutil.copystat(source, copy)


def _flush_folder(path: str) -> None:
    """Get the names in a folder onto the disk, where the system has a way to."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except PermissionError:  # on Windows, or for a folder that may only be written
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)
