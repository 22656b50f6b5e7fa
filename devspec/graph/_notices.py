"""What a rewrite has to say, as data. The public functions turn it into the strings of a `Report`."""

import enum
from typing import NamedTuple

Changes = dict[tuple[str, str], int]


class Kind(enum.Enum):
    WARNING = 1
    BAD_NAME = 2
    """A warning that starts with the name of its file."""
    IDLE_RULE = 3
    """A part of a rule did nothing. Among many models, that matters only if it is so in all."""
    REASON = 4
    """Why `fix` made a change."""


class Notice(NamedTuple):
    text: str
    kind: Kind = Kind.WARNING
    pattern: str | None = None
    """The part of the rule that was idle, or None for all of it."""


class Outcome(NamedTuple):
    changes: Changes
    notices: list[Notice]
    untied: int = 0
    """How many of the changes are removed `_class` entries."""
