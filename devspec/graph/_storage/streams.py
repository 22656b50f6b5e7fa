"""Destinations over which no file can be renamed: pipes, devices and open descriptors."""

import contextlib
import os
import re
import stat

from devspec.graph._storage.origin import is_same
from devspec.graph._storage.staging import Writer

_DESCRIPTOR_FOLDER = r"/dev/fd|/proc/\d+(/task/\d+)?/fd"
_MOST_LINKS = 40
"""In a row. Linux follows no more, and a loop of links must end."""


def is_stream(path: str) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor, over which no file can be renamed."""
    if os.path.isdir(path):
        return False
    with contextlib.suppress(OSError):
        if not stat.S_ISREG(os.stat(path).st_mode):
            return True
    for _ in range(_MOST_LINKS):  # one at a time, since `realpath` would go on to the descriptor's file
        folder = os.path.realpath(os.path.dirname(path))
        if folder.endswith("/fd") and re.fullmatch(_DESCRIPTOR_FOLDER, folder):
            return True
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return False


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


def append(destination: str, write: Writer) -> None:
    try:
        with open(destination, "ab") as file:
            write(file)
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = destination
        raise
