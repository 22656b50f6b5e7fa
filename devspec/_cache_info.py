"""The result of `cache_info`. It has its own module so that `import devspec` need not load `typing`."""

from typing import NamedTuple


class CacheInfo(NamedTuple):
    hits: int
    misses: int
    maxsize: int
    currsize: int
