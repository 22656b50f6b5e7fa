"""Puts a rewritten model at its destination, so that a failure leaves what was there."""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator

from devspec._system import signals
from devspec.graph._errors import GraphError, located
from devspec.graph._storage import fingerprint, folders, locks, staging, streams, urls
from devspec.graph._storage.access import Access
from devspec.graph._storage.file_names import FINGERPRINT, MODEL_FILES, STAGING_PREFIX
from devspec.graph._storage.origin import Origin, is_same
from devspec.graph._storage.staging import Staged, Writer


def save(origin: Origin, destination: str, write: Writer, is_changed: bool) -> list[str]:
    """Writes a model, and returns warnings. Raises if the source has changed since it was read."""
    if not destination:
        raise ValueError("the path of the output is empty")
    source, file = origin.given, origin.file
    warnings = []
    if source and file and origin.is_folder:
        binary, text = MODEL_FILES
        if is_changed and os.path.basename(file) == binary and _has_file(origin, text):
            warnings.append(f"{text} is left as it was: TensorFlow reads {binary} first")
    if urls.is_url(destination) or (origin.remote and origin.is_folder):
        from devspec.graph._storage import transfer

        return warnings + transfer.save(origin, destination, write, is_changed)
    if source and file and origin.is_folder:
        if not is_same(source, destination):
            new: dict[str, bytes | Writer] = {os.path.basename(file): write}
            if is_changed and (updated := fingerprint.updated(os.path.join(source, FINGERPRINT))) is not None:
                new[FINGERPRINT] = updated
            is_in_mirror = origin.stored.place and is_same(destination, origin.stored.place)
            put = _put_in_mirror if is_in_mirror else folders.copy_model
            return warnings + put(source, destination, new, origin)
        # Replace the graph even if it is a link, since other models may share the link's target.
        destination = target = file
    else:
        target = os.path.realpath(destination)
    if not is_changed and origin.is_at(destination):
        origin.require_unchanged()
    elif (excluded := origin.stored.excluded_sharer) and origin.is_at(destination):
        problem = (
            f"a rewrite would also change {excluded}, which is excluded, and whose graph is a link to this "
            "one. Exclude both or neither, or replace the link with a copy."
        )
        raise GraphError(located(source, problem))
    elif destination.endswith(("/", os.sep)) or os.path.isdir(destination):
        raise IsADirectoryError(errno.EISDIR, "the output of a file must be a file", destination)
    elif streams.is_stream(destination):
        streams.append(destination, write)
        origin.require_unchanged()
    else:
        warnings += _replace_file(destination, target, write, origin)
    return warnings


def _has_file(origin: Origin, name: str) -> bool:
    if origin.folder:
        return origin.folder.size(name) is not None
    return os.path.exists(os.path.join(origin.given or "", name))


def rehearse(origin: Origin) -> None:
    """For a dry run that finds changes: refuse as a rewrite in place would, and write nothing."""
    file = origin.file
    if origin.remote or not (file and os.path.isfile(file)) or streams.is_stream(file):
        return
    target = file if origin.is_folder else os.path.realpath(file)
    Access(file, is_replaced=True).rehearse(os.path.dirname(target))
    for path in _outdated_fingerprints(origin, file, target):
        Access(path, is_replaced=True).rehearse(os.path.dirname(path))


def _put_in_mirror(
    source: str, destination: str, new: dict[str, bytes | Writer], origin: Origin
) -> list[str]:
    """Write the fingerprint and then the graph, into a folder that has the model's other files already."""
    warnings = []
    if os.path.isfile(original := os.path.join(source, FINGERPRINT)):
        copy = os.path.join(destination, FINGERPRINT)
        warnings += folders.copy_file(original, copy, new.get(FINGERPRINT))
    name = next(name for name in new if name in MODEL_FILES)
    graph = os.path.join(destination, name)
    with Staged(graph, graph) as staged:
        warnings += staged.write(new[name], Access(os.path.join(source, name)))
        signals.postpone()
        origin.require_unchanged()
        staged.rename()
    return warnings


def _replace_file(destination: str, target: str, write: Writer, origin: Origin) -> list[str]:
    """Replaces a file atomically, and returns warnings. `target` is the real path of `destination`."""
    source = access = (
        Access(origin.file) if origin.file and not origin.remote and os.path.isfile(origin.file) else None
    )
    if os.path.exists(destination):
        access = Access(target, is_replaced=True)
        if source and not origin.is_at(target):
            access.narrow_to(source)
    with contextlib.ExitStack() as stack:
        graph = stack.enter_context(Staged(target, destination))
        warnings = graph.write(write, access)
        fingerprints = []
        for path, updated in _outdated_fingerprints(origin, destination, target).items():
            fingerprints.append(stack.enter_context(Staged(path, path)))
            warnings += fingerprints[-1].write(updated, Access(path, is_replaced=True))
        signals.postpone()
        with signals.held(), _locked_if_at(origin, target):
            origin.require_unchanged()
            # A fingerprint without a checksum is true of both graphs, so it must reach the disk first.
            for staged in fingerprints:
                staged.rename()
                staging.flush_folder(os.path.dirname(staged.path))
            graph.rename()
        if destination != origin.stored.place:  # a mirror flushes each folder once, when it is finished
            staging.flush_folder(os.path.dirname(target))
    return warnings


def _outdated_fingerprints(origin: Origin, destination: str, target: str) -> dict[str, bytes]:
    """Maps each fingerprint file that the new graph would invalidate to its new content.

    If a fingerprint is a link, the link itself is replaced, since another model may share its target.
    """
    models = [os.path.dirname(graph) for graph in (target, destination) if _is_model_of_its_folder(graph)]
    if origin.is_at(destination):
        models += origin.stored.sharers
    paths = dict.fromkeys(os.path.join(os.path.realpath(model), FINGERPRINT) for model in models)
    return {path: data for path in paths if (data := fingerprint.updated(path)) is not None}


def _is_model_of_its_folder(path: str) -> bool:
    folder, name = os.path.split(path)
    present = [found for found in MODEL_FILES if found == name or os.path.exists(os.path.join(folder, found))]
    return present[:1] == [name]


@contextlib.contextmanager
def _locked_if_at(origin: Origin, target: str) -> Iterator[None]:
    """Keep other rewrites from replacing the file between our last look at it and our rename.

    The lock is a file of its own, since NFS locks no read-only file and Windows replaces no open one. Its
    name is the same by whatever path the graph was reached, but not for another hard link, which is replaced
    on its own.
    """
    if not (origin.status and origin.is_at(target)):
        yield
        return
    import zlib  # which only a rewrite in place needs

    folder, name = os.path.split(target)
    link = zlib.crc32(os.fsencode(name.casefold()))
    lock = os.path.join(folder, f"{STAGING_PREFIX}{origin.status.st_ino}-{link:08x}.lock")
    try:
        descriptor = locks.claim(lock, 0o600)
    except (BlockingIOError, PermissionError):
        problem = f"another rewrite is changing the file. Try again, or if none is running, remove {lock}"
        raise GraphError(located(origin.file, problem)) from None
    try:
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.chmod(descriptor, 0o622)  # so that another user can take it over, if this process dies
        yield
    finally:
        locks.remove(lock, descriptor)
