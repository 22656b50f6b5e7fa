"""Writes files and SavedModel folders so that a failure leaves what was there."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterator
from typing import BinaryIO

from devspec.graph._model import MODEL_FILES

Writer = Callable[[BinaryIO], object]

_FINGERPRINT = "fingerprint.pb"
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


def save(
    source: str | None, file: str | None, destination: str, write: Writer, is_changed: bool
) -> list[str]:
    """Save a model that was read from `file`, which is `source` or lies in it. Returns warnings."""
    if not destination:
        raise ValueError("the path of the output is empty")
    warnings = []
    if source and file and source != file:
        others = [name for name in MODEL_FILES[1:] if name != os.path.basename(file)]
        for name in others:
            if is_changed and os.path.exists(os.path.join(source, name)):
                warnings.append(f"{name} is left as it was: TensorFlow reads {os.path.basename(file)} first")
        if not _is_same(source, destination):
            _copy_folder(source, file, destination, write, is_changed)
            if is_changed and os.path.exists(os.path.join(source, _FINGERPRINT)):
                warnings.append(f"{_FINGERPRINT} is left out, because it describes the model as it was")
            return warnings
        # The folder is what was named. A link in it may lead into a store that other models share.
        destination = target = file
    else:
        target = os.path.realpath(destination)
    if not is_changed and file and _is_same(file, destination):
        return warnings
    _replace_file(destination, target, write, file)
    for path in (destination, target) if is_changed else ():
        fingerprint = os.path.join(os.path.dirname(path), _FINGERPRINT)
        if _is_model_of_its_folder(path) and os.path.lexists(fingerprint):
            os.remove(fingerprint)
            warnings.append(f"{fingerprint} is removed, because it describes the model as it was")
    return warnings


def _is_same(first: str, second: str) -> bool:
    return os.path.exists(second) and os.path.samefile(first, second)


def _is_model_of_its_folder(path: str) -> bool:
    folder, name = os.path.split(path)
    return name == next((found for found in MODEL_FILES if os.path.exists(os.path.join(folder, found))), None)


@contextlib.contextmanager
def _staged(destination: str, target: str, remove: Callable[[str], None]) -> Iterator[str]:
    """A free path beside `target`. What the block puts there takes its place, or is removed.

    Errors name `destination`, which is the path as the user knows it.
    """
    staging = os.path.join(os.path.dirname(target), f".devspec-{os.urandom(8).hex()}")
    try:
        yield staging
        os.replace(staging, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            remove(staging)
        if isinstance(error, OSError) and error.errno and str(error.filename or staging).startswith(staging):
            raise OSError(error.errno, error.strerror, destination) from None
        raise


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


def _replace_file(destination: str, target: str, write: Writer, source: str | None) -> None:
    exists = os.path.exists(destination)
    if destination.endswith(("/", os.sep)):
        raise IsADirectoryError(errno.EISDIR, "the output of a file must be a file", destination)
    # A pipe, a device or an open descriptor cannot be replaced. A folder raises here.
    if destination.startswith(_DESCRIPTORS) or (exists and not os.path.isfile(destination)):
        with open(destination, "ab") as file:
            write(file)
        return
    with _staged(destination, target, os.remove) as staging:
        _write_new(staging, write, destination if exists else source)


def _copy_folder(source: str, file: str, destination: str, write: Writer, is_changed: bool) -> None:
    import shutil  # slow to import, and most rewrites are of one file

    if os.path.lexists(destination):
        raise FileExistsError(
            errno.EEXIST, "it exists, and a SavedModel is written only to a new folder", destination
        )
    if os.path.realpath(destination).startswith(os.path.join(os.path.realpath(source), "")):
        raise ValueError(f"{destination}: the output cannot be inside the model's own folder")
    left_out = {os.path.basename(file), *([_FINGERPRINT] if is_changed else [])}
    with _staged(destination, os.path.realpath(destination), shutil.rmtree) as staging:
        folders = _copy_tree(source, staging, left_out, shutil.copy2)
        _write_new(os.path.join(staging, os.path.basename(file)), write, file)
        for original, copy in folders:  # last, because a folder may be read-only
            shutil.copymode(original, copy)


def _copy_tree(
    source: str, copy: str, left_out: set[str], copy_file: Callable[[str, str], object]
) -> list[tuple[str, str]]:
    """Copy what links lead to, and stop at the first error, which `shutil.copytree` does not do.

    Returns each folder with its copy, the innermost first.
    """
    os.mkdir(copy, 0o700)
    folders = []
    for name in sorted(set(os.listdir(source)) - left_out):
        original, target = os.path.join(source, name), os.path.join(copy, name)
        if os.path.isdir(original):
            folders += _copy_tree(original, target, set(), copy_file)
        else:
            copy_file(original, target)
    return [*folders, (source, copy)]
