"""The names that the races run on, and the optional TensorFlow that they run against."""

import functools
import importlib
import importlib.util
import os
import random
from collections.abc import Iterable
from typing import Any

HAS_TENSORFLOW = importlib.util.find_spec("tensorflow") is not None
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def tensorflow(module: str = "") -> Any:
    return importlib.import_module(f"tensorflow.{module}".rstrip("."))


def name(number: int) -> str:
    """A full name, different for each number. Half are in the legacy form."""
    device = "gpu" if number % 2 else "device:GPU"
    return f"/job:worker/replica:0/task:{number // 8}/{device}:{number % 8}"


def distinct(count: int) -> list[str]:
    return [name(number) for number in range(count)]


@functools.lru_cache(maxsize=1)
def repeating(count: int) -> list[str]:
    """256 names in a seeded random order."""
    return random.Random(0).choices(distinct(256), k=count)


def fresh(names: Iterable[str]) -> list[str]:
    """New string objects, as from a file: nothing can know them by identity, and none has a stored hash."""
    return "\n".join(names).split("\n")
