"""Makes files under a hidden name, so that nobody meets one that is half written."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterator
from typing import IO

from devspec.graph._notices import Notice
from devspec.graph._storage.access import Access
from devspec.graph._storage.file_names import STAGING_PREFIX

Writer = Callable[[IO[bytes]], object]


def hidden_path(folder: str) -> str:
    return os.path.join(folder, STAGING_PREFIX + os.urandom(8).hex())


@contextlib.contextmanager
def beside(target: str, destination: str) -> Iterator[str]:
    """A free path beside `target`, for the block to fill and rename. If the block fails, it is removed.

    Errors name `destination`, which is the path as the user knows it.
    """
    staged = hidden_path(os.path.dirname(target))
    try:
        yield staged
    except BaseException as error:
        with contextlib.suppress(OSError):
            remove(staged)
        if isinstance(error, OSError) and error.errno:
            path = error.filename if isinstance(error.filename, str) else staged
            if path.startswith(staged):
                raise OSError(error.errno, error.strerror, destination) from None
        raise


def write_new(path: str, write: Writer, access: Access | None) -> list[Notice]:
    """Create a file, and get it onto the disk. Until it has its `access`, only its owner can open it."""
    mode = 0o600 if access else 0o666
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        write(file)
        file.flush()
        warnings = access.give(path, file.fileno()) if access else []
        os.fsync(file.fileno())
    return warnings


def remove(path: str) -> None:
    """Remove a file or a folder that was made here, even if it has become read-only."""
    mode = os.lstat(path).st_mode
    if stat.S_ISDIR(mode):
        with contextlib.suppress(PermissionError):
            os.chmod(path, 0o700)
        for name in os.listdir(path):
            remove(os.path.join(path, name))
        os.rmdir(path)
        return
    if os.name == "nt" and stat.S_ISREG(mode):  # Windows removes no read-only file
        os.chmod(path, stat.S_IWRITE)
    os.remove(path)


def flush_folder(path: str) -> None:
    """Get the names in a folder onto the disk, where the system has a way to."""
    try:
        descriptor = os.open(path or os.curdir, os.O_RDONLY)
    except PermissionError:  # on Windows, or for a folder that may only be written
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)
