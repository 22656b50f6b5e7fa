"""A column's pieces, as they come: about a million rows at a time.

A writer that is done with one wave before it asks for the next holds no more than that, whatever the column's
length. Fresh memory from the kernel costs about as much as parsing the names that go into it.
"""

from collections.abc import Iterable
from typing import NamedTuple

from devspec.batch._coded import Piece

WAVE_ROWS = 1 << 20

Chunks = list[list[Piece]]
"""The pieces of each array of a column."""

Wave = dict[int, list[Piece]]
"""The next pieces of some arrays, by the array's number."""


class Waves(NamedTuple):
    lengths: list[int]
    """Of each array."""
    coming: Iterable[Wave]
    """It can be read only once."""

    @classmethod
    def of(cls, chunks: Chunks) -> "Waves":
        return cls([sum(piece.length for piece in pieces) for pieces in chunks], [dict(enumerate(chunks))])

    def gather(self) -> Chunks:
        chunks: Chunks = [[] for _ in self.lengths]
        for wave in self.coming:
            for number, pieces in wave.items():
                chunks[number] += pieces
        return chunks
