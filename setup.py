"""Builds one extension for each .pyx file. Everything else is in pyproject.toml."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

DIRECTIVES = {
    "language_level": 3,
    "auto_pickle": False,
    "autotestdict": False,
    # The interpreter has a fast path for plain built-in functions, and none for Cython's own kind.
    "binding": False,
    "cdivision": True,
    "embedsignature": True,
    "embedsignature.format": "clinic",
    "freethreading_compatible": True,
}
FLAGS = [] if sys.platform == "win32" else ["-O3", "-g0", "-fno-plt"]


def extension(source: Path) -> Extension:
    return Extension(".".join(source.with_suffix("").parts), [source.as_posix()], extra_compile_args=FLAGS)


setup(
    ext_modules=cythonize(
        [extension(source) for source in sorted(Path("devspec").rglob("*.pyx"))],
        build_dir="build/cython",
        compiler_directives=DIRECTIVES,
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
