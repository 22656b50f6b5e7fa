"""Builds the extensions in place for another platform: cross_compile.py SUFFIX COMPILER [FLAG...]."""

import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

suffix, compiler, *flags = sys.argv[1:]


def build(extension: Any) -> None:
    source, library = Path(extension.sources[0]), Path(*extension.name.split(".")).with_suffix(suffix)
    if not library.exists() or library.stat().st_mtime < source.stat().st_mtime:
        subprocess.run([compiler, "-O1", "-Wall", "-shared", source, *flags, "-o", library], check=True)


if __name__ == "__main__":
    extensions = runpy.run_path("setup.py")["translated_extensions"]()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(build, extensions))
