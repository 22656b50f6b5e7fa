"""Copies a SavedModel's folder. The copy holds what each link leads to, so it depends on nothing else."""

import errno
import os
import stat
from collections.abc import Iterator

from devspec import _signals
from devspec.graph._notices import Notice
from devspec.graph._storage import staging
from devspec.graph._storage.access import Access
from devspec.graph._storage.origin import Origin
from devspec.graph._storage.staging import Writer

_BLOCK_SIZE = 1 << 20


def copy_model(source: str, destination: str, writers: dict[str, Writer], origin: Origin) -> list[Notice]:
    """`writers` has the files, by name, that get new content. Returns warnings."""
    if os.path.lexists(destination):
        raise FileExistsError(
            errno.EEXIST, "it exists, and a SavedModel is written only to a new folder", destination
        )
    target, real_source = os.path.realpath(destination), os.path.realpath(source)
    if is_within(target, real_source):
        raise ValueError(f"{destination}: the output cannot be inside the model's own folder")
    # All is listed first, so that what cannot be copied is refused before anything has been.
    entries = list(_entries(source, "", [real_source], target))
    warnings = []
    with staging.beside(target, destination) as staged:
        os.mkdir(staged, 0o700)
        folders = [(source, staged)]
        for name, is_folder in entries:
            original, copy = os.path.join(source, name), os.path.join(staged, name)
            if is_folder:
                os.mkdir(copy, 0o700)
                folders.append((original, copy))
            elif name in writers:
                warnings += staging.write_new(copy, writers[name], Access(original))
            else:
                warnings += copy_file(original, copy)
        for original, copy in reversed(folders):  # last, because a folder may be read-only
            staging.flush_folder(copy)
            warnings += Access(original).give(copy)
        with _signals.held():
            origin.require_unchanged()
            os.replace(staged, target)
        staging.flush_folder(os.path.dirname(target))
    return warnings


def copy_file(original: str, copy: str) -> list[Notice]:
    """Make a new file with the bytes, the access and the times of another. Returns warnings."""
    import shutil  # slow to import, and most rewrites are of one file

    with open(original, "rb") as file:
        status = os.fstat(file.fileno())
        warnings = staging.write_new(
            copy, lambda new: shutil.copyfileobj(file, new, _BLOCK_SIZE), Access(original)
        )
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    return warnings


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies under it. Both are real paths."""
    return os.path.join(os.path.normcase(path), "").startswith(os.path.join(os.path.normcase(folder), ""))


def _entries(top: str, folder: str, entered: list[str], target: str) -> Iterator[tuple[str, bool]]:
    """Each path under `folder`, relative to `top`, and whether it is a folder. One precedes its content.

    `entered` has the real path of each folder on the way here, and `target` that of the copy.
    """
    for name in sorted(os.listdir(os.path.join(top, folder))):
        relative = os.path.join(folder, name)
        path = os.path.join(top, relative)
        mode = _mode_behind(path)
        if stat.S_ISREG(mode):
            yield relative, False
            continue
        if not stat.S_ISDIR(mode):
            raise ValueError(f"{path}: this is a pipe, a socket or a device, so the model cannot be copied.")
        real = os.path.realpath(path)
        if any(is_within(outer, real) for outer in entered):
            raise ValueError(f"{path}: this link leads to a folder that holds it, so a copy would never end.")
        if is_within(target, real):
            raise ValueError(
                f"{path}: this link leads to a folder that holds the output, so a copy would never end."
            )
        yield relative, True
        yield from _entries(top, relative, [*entered, real], target)


def _mode_behind(path: str) -> int:
    try:
        return os.stat(path).st_mode
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise ValueError(f"{path}: this link leads into a loop, so the model cannot be copied.") from None
        raise
