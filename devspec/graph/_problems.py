"""What `check` returns."""

from collections.abc import Iterable
from typing import NamedTuple

from devspec.graph._model.places import Location


class Problem(NamedTuple):
    """A reason why a model will not run. `fix` is a shell command that mends it in place.

    If `graph.fix` would refuse the model, `fix` is "" in each of its problems.

    Where `kind` is "malformed", "no_device" or "remote", `count` is the number of places that have `device`.
    Where it is "colocation", "resource_edge", "no_kernel", "unknown_colocation", "cycle" or "collective",
    `count` is the number of nodes or groups at fault, and `examples` starts with the nodes that `message` is
    about.

    >>> devspec.graph.check(b'node { name: "w" device: "/job:ps" }')[0].fix
    'devspec remap MODEL --map /job:ps=/job:localhost --in-place'
    """

    kind: str
    device: str
    count: int  # type: ignore[assignment]
    examples: list[Location]
    message: str
    fix: str


class Problems(list[Problem]):
    """A list of problems, with `notes` on what was not checked and on what may still go wrong."""

    def __init__(self, problems: Iterable[Problem] = (), notes: Iterable[str] = ()) -> None:
        super().__init__(problems)
        self.notes = list(notes)


class PlacementError(ValueError):
    """The error for a model that no edit of devices can mend. `problems` has those that would remain.

    >>> try:
    ...     devspec.graph.fix(b'node { name: "a" op: "TPUReplicateMetadata" }', None, ["/cpu:0"])
    ... except devspec.graph.PlacementError as error:
    ...     [problem.kind for problem in error.problems]
    ['no_kernel']
    """

    __module__ = "devspec.graph"

    def __init__(self, message: str, problems: Iterable[Problem] = ()) -> None:
        super().__init__(message)
        self.problems = list(problems)
