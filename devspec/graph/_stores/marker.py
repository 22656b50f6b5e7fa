"""The marker of an unfinished mirror. The run that holds its lock is the only one that writes the mirror.

It is a text with one JSON object on each line, of which the last whole one counts. A run that goes on with a
mirror appends a line, so the marker stays valid even if the run is killed while writing.
"""

import json
import os
import time
from typing import NamedTuple

from devspec.graph._storage import file_names, locks, staging

Version = list[int | str]
"""A file's size, and its times or ETag. It is empty for a folder, and for a file that cannot be looked at."""

_PATIENCE = 0.5
"""Seconds to wait for the lock. The workers of a run that was killed hold it until they have cleaned up."""


class Record(NamedTuple):
    store: str
    """The real path of the store that is mirrored."""
    made_the_folder: bool
    listing: dict[str, Version]
    """The version of every file and folder that the mirror may hold, by its path relative to the store."""
    time_of_downloads: int = 0
    """The modification time that each copy from a URL is given, in nanoseconds, so that an edit shows."""


def version_of(path: str) -> Version:
    """Returns a file's size, mtime and ctime. The ctime reveals a change of permissions."""
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def last_record(lines: list[bytes]) -> Record | None:
    for line in reversed(lines):
        try:
            return Record(**json.loads(line))
        except (ValueError, TypeError):
            continue
    return None


class Marker:
    """Creates the marker in a folder, or takes over that of a run that has ended. Refuses if one is live."""

    def __init__(self, folder: str) -> None:
        self._folder, self.path = folder, os.path.join(folder, file_names.UNFINISHED)
        self._descriptor = self._claim()
        self._is_removed = False

    def _claim(self) -> int:
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                return locks.claim(self.path, 0o600)
            except BlockingIOError:
                time.sleep(_PATIENCE / 25)
                if time.monotonic() > deadline or not os.path.lexists(self.path):
                    raise ValueError(
                        f"{self._folder}: another run is writing this mirror. If none is, the file system "
                        "has no locks: empty the folder, and start again."
                    ) from None

    def read(self) -> Record | None:
        with open(self._descriptor, "rb", closefd=False) as file:
            return last_record(file.readlines())

    def write(self, record: Record) -> None:
        try:
            with open(self._descriptor, "ab", closefd=False) as file:
                file.write(b"\n" + json.dumps(record._asdict()).encode())
            os.fsync(self._descriptor)
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.path) from None
        staging.flush_folder(self._folder)

    def remove(self) -> None:
        self._is_removed = True
        locks.remove(self.path, self._descriptor)
        staging.flush_folder(self._folder)

    def close(self) -> None:
        if not self._is_removed:
            os.close(self._descriptor)
