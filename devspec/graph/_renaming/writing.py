"""Opens a model that is to be rewritten, and writes the result."""

import codecs
import contextlib
import errno
import io
import os
from collections.abc import Callable, Iterator
from typing import IO, Any

from devspec.graph._errors import GraphError, located
from devspec.graph._notices import Notice
from devspec.graph._storage import file_names, save, streams
from devspec.graph._storage.model import Model, Tags, open_model
from devspec.graph._storage.origin import Source
from devspec.graph._wire.splice import Splicer
from devspec.graph._wire.walk import Visitor

Destination = str | os.PathLike[str] | IO[bytes] | None

_FILE_LOG_LIMIT = 16 << 20  # bytes of edits. Past that, reading the input twice keeps the memory bounded.
_UNPACK = "an archive, which devspec reads but does not rewrite. Unpack it first."


def log_limit(destination: Destination) -> int:
    return 0 if destination is None else _FILE_LOG_LIMIT


@contextlib.contextmanager
def opened_for_writing(
    source: Source, destination: Destination, format: str | None, tags: Tags
) -> Iterator[Model]:
    if isinstance(source, str | os.PathLike):
        path = os.fsdecode(source)
        if isinstance(destination, str | os.PathLike):
            streams.refuse_stream_in_place(path, os.fsdecode(destination))
        if file_names.is_archive(path) and os.path.isfile(path):
            raise GraphError(located(path, f"this is {_UNPACK}"))
    elif source is destination:
        raise ValueError("a file object cannot be rewritten in place. Give its path, or another file object.")
    with open_model(source, format, tags) as model:
        if model.origin.file and not model.origin.is_a_file:
            raise model.error(f"this is inside {_UNPACK}")
        model.require_content()
        refuse_events(model)
        yield model


def refuse_events(model: Model) -> None:
    if model.kind == "events":
        raise model.error("this is an event file, which devspec reads but does not rewrite.")


def require_room(model: Model, splicer: Splicer) -> None:
    if splicer.changes and not model.is_text:
        splicer.check_size(splicer.output_size)


def write(model: Model, splicer: Splicer, visitor: Visitor, destination: Any) -> list[Notice]:
    """`visitor` is the splicer, or what feeds it."""

    def write_to(file: IO[bytes]) -> None:
        splicer.output(lambda: model.walk(visitor), _block_writer(file, model.encoding))
        model.close()  # Windows replaces no file that is open

    if hasattr(destination, "write"):
        write_to(destination)
        model.origin.require_unchanged()
    elif destination is not None:
        return save.save(model.origin, os.fsdecode(destination), write_to, bool(splicer.changes))
    elif splicer.changes:
        save.rehearse(model.origin)
    return []


def _block_writer(file: IO[bytes], encoding: str) -> Callable[[bytes], object]:
    if encoding == "utf-8":
        return lambda block: _write_all(file, block)
    decoder = codecs.getincrementaldecoder("utf-8")()
    return lambda block: _write_all(file, decoder.decode(block).encode(encoding))


def _write_all(file: IO[bytes], data: bytes) -> None:
    """A raw file may take a part, or with None nothing. From any other file, None means that it took all."""
    while data:
        written: int | None = file.write(data)
        if written == 0 or (written is None and isinstance(file, io.RawIOBase)):
            raise BlockingIOError(errno.EAGAIN, "the destination takes no more bytes")
        data = data[written:] if type(written) is int else b""
