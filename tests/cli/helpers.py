"""Stores and processes that several tests of the command share."""

import signal
from pathlib import Path

from testkit.wire import node

PINNED, FREE = node("a", "/job:ps/gpu:0"), node("a")


def write(files, folder="store"):
    for name, data in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(data)


def main_after(preparation):
    return "-c", f"import sys\n{preparation}\nfrom devspec.cli import main\nsys.exit(main())"


def heed_signals():
    """Tests that run in the background or under `nohup` ignore some, and a child would inherit that."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
