"""Lays out pieces as an Arrow column. Every size is known by then, so a type is widened before it is full."""

from collections.abc import Callable, Mapping
from functools import partial

from devspec._buffer import Buffer
from devspec.batch import _layouts
from devspec.batch._coded import Piece, Values
from devspec.batch._export import Array, ArrowColumn, ArrowStream
from devspec.batch._threads import run_all
from devspec.batch._types import INDEX_WIDTHS, INT32, LARGE_STRING, STRING, STRING_VIEW, Type

Chunks = list[list[Piece]]
"""The pieces of each array of a column."""

_INT32_MAX = 2**31 - 1
_VIEW_WIDTH = 16


def column(type: Type, arrays: list[Array]) -> ArrowStream:
    return (ArrowColumn if len(arrays) == 1 else ArrowStream)(type, arrays)


def texts(type: Type, chunks: Chunks, drops_kept: bool = False) -> ArrowStream:
    """A column of `type`. With `drops_kept`, bad values are in no row, and a dictionary leaves them out."""
    if type.index_format is None:
        format, arrays = strings(type.format, chunks)
        return column(type._replace(format=format), arrays)
    # One dictionary serves all chunks, which is what an ordered type needs.
    categories = _layouts.Categories((piece.values for pieces in chunks for piece in pieces), drops_kept)
    format, (dictionary,) = strings(type.format, [[categories.dictionary]])
    most = 2 ** (8 * INDEX_WIDTHS[type.index_format] - type.index_format.islower())
    index_format = type.index_format if categories.dictionary.length <= most else INT32
    arrays = [items(pieces, categories.items, INDEX_WIDTHS[index_format], dictionary) for pieces in chunks]
    return column(type._replace(format=format, index_format=index_format), arrays)


def strings(format: str, chunks: Chunks) -> tuple[str, list[Array]]:
    """Arrays in `format`, or as large strings if 32-bit offsets would not reach."""
    if format == STRING_VIEW and all(
        piece.values.pool_size <= _INT32_MAX for pieces in chunks for piece in pieces
    ):
        return format, [_views(pieces) for pieces in chunks]
    if format == STRING and all(sum(piece.text_size for piece in pieces) <= _INT32_MAX for pieces in chunks):
        return format, _with_offsets(chunks, 4)
    return LARGE_STRING, _with_offsets(chunks, 8)


def _length(pieces: list[Piece]) -> int:
    return sum(piece.length for piece in pieces)


def _array(pieces: list[Piece], buffers: list[Buffer], dictionary: Array | None = None) -> Array:
    null_count = sum(piece.null_count for piece in pieces)
    return Array(_length(pieces), null_count, [_layouts.validity(pieces), *buffers], dictionary)


def _with_offsets(chunks: Chunks, width: int) -> list[Array]:
    arrays = []
    tasks: list[Callable[[], None]] = []
    for pieces in chunks:
        offsets = _layouts.offset_buffer(_length(pieces), width)
        data = Buffer(sum(piece.text_size for piece in pieces))
        row = at = 0
        for piece in pieces:
            tasks.append(partial(_layouts.write_strings, piece, offsets, width, row, data, at))
            row, at = row + piece.length, at + piece.text_size
        arrays.append(_array(pieces, [offsets, data]))
    run_all(tasks, sum(map(_length, chunks)))
    return arrays


def _gathered(pieces: list[Piece], items: Mapping[Values, Buffer], width: int) -> Buffer:
    out = Buffer(_length(pieces) * width)
    tasks, row = [], 0
    for piece in pieces:
        tasks.append(partial(_layouts.write_items, piece, items[piece.values], width, out, row))
        row += piece.length
    run_all(tasks, row)
    return out


def items(
    pieces: list[Piece], items: Mapping[Values, Buffer], width: int, dictionary: Array | None = None
) -> Array:
    """An array of integers, with `items` giving the number for each value."""
    return _array(pieces, [_gathered(pieces, items, width)], dictionary)


def _views(pieces: list[Piece]) -> Array:
    """The pools become the data buffers, so equal rows share their text."""
    distinct = list(dict.fromkeys(piece.values for piece in pieces))
    views = {values: _layouts.view_items(values, number) for number, values in enumerate(distinct)}
    pools = [values.pool for values in distinct]
    return _array(pieces, [_gathered(pieces, views, _VIEW_WIDTH), *pools, _layouts.pool_sizes(pools)])
