from collections.abc import Callable

from devspec.graph._walk import Visitor

def mixed_groups(walk: Callable[[Visitor], None]) -> list[list[tuple[str, str, str, str]]]: ...
