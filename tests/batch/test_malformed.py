"""Arrow arrays whose offsets, views or indices point outside their buffers."""

import functools
import struct

import pytest

from devspec import batch
from testkit.arrow_producer import Producer
from tests.batch.columns import ForeignArray, ForeignStream, np, pa, pd, rows_of

CALLS = {
    "canonical_names": lambda column, _: batch.canonical_names(column),
    "keep": lambda column, _: batch.canonical_names(column, errors="keep"),
    "canonicalize": lambda column, _: batch.canonicalize(column, errors="null"),
    "fields": lambda column, _: batch.fields(column),
    "merge with one": lambda column, _: batch.merge("/job:a", column),
    "merge with a column": lambda column, rows: batch.merge(pa.array([""] * rows), column),
    "merge with a list": lambda column, rows: batch.merge(column, [""] * rows),
}
INDEX_TYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NAME = b"/job:worker/gpu:0"


def strings(kind, end):
    """40 rows, of which row 31 ends at `end`."""
    offsets = np.arange(41, dtype=np.int32 if kind == pa.string() else np.int64) * 3
    offsets[32] = end
    return pa.Array.from_buffers(kind, 40, [None, pa.py_buffer(offsets), pa.py_buffer(b"gpu" * 40)])


@functools.cache  # a producer must outlive the arrays that are made of it
def view_producer(size, buffer, offset):
    good, bad = (struct.pack("i4sii", s, NAME, b, o) for s, b, o in [(17, 0, 0), (size, buffer, offset)])
    return Producer("vu", [None, good * 31 + bad + good * 8, NAME, struct.pack("q", len(NAME))], length=40)


def views(size, buffer, offset):
    return pa.array(view_producer(size, buffer, offset))


def dictionary(index_type, index, values=("gpu", "cpu"), mask=None):
    indices = np.zeros(40, index_type)
    indices[31] = index
    return pa.DictionaryArray.from_arrays(pa.array(indices, mask=mask), pa.array(values), safe=False)


# The arrays are made late, because printing one as a test's argument would crash pyarrow.
BAD_AT_31 = {
    "string, far": lambda: strings(pa.string(), 2_000_000_000),
    "string, by one byte": lambda: strings(pa.string(), 121),
    "string, negative": lambda: strings(pa.string(), -1),
    "large string, far": lambda: strings(pa.large_string(), 2**62),
    "large string, by one byte": lambda: strings(pa.large_string(), 121),
    "view, long": lambda: views(18, 0, 0),
    "view, negative size": lambda: views(-1, 0, 0),
    "view, no such buffer": lambda: views(17, 1, 0),
    "view, far": lambda: views(17, 0, 2**31 - 1),
    "view, negative offset": lambda: views(17, 0, -1),
    **{f"{kind} by one": lambda kind=kind: dictionary(kind, 2) for kind in INDEX_TYPES},
    **{f"{kind} negative": lambda kind=kind: dictionary(kind, -1) for kind in INDEX_TYPES[:4]},
    "int8 negative, many values": lambda: dictionary("int8", -1, [f"/task:{n}" for n in range(300)]),
    "values that are joined": lambda: dictionary("int32", 2, ["gpu", "GPU"]),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("case", BAD_AT_31)
def test_row_that_points_outside_is_named(case, call):
    array = BAD_AT_31[case]()
    chunks = pa.chunked_array([array[:7], array[:0], array[2:]])
    for column, rows, row in [
        (array, 40, 31),
        (array[5:35], 30, 26),
        (chunks, 45, 36),
        (ForeignArray(array), 40, 31),
        (ForeignStream(chunks), 45, 36),
    ]:
        with pytest.raises(ValueError, match=f"^row {row}: .* is outside"):
            CALLS[call](column, rows)


@pytest.mark.parametrize("call", CALLS)
def test_malformed_value_of_a_dictionary(call):
    good = pa.array(["gpu"] * 3).dictionary_encode()
    bad = dictionary("int32", 0, strings(pa.string(), 2_000_000_000))
    with pytest.raises(ValueError, match=r"dictionary of the chunk that starts at row 3, row 31: .*offsets"):
        CALLS[call](pa.chunked_array([good, bad]), 43)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()], ids=str)
def test_slice_that_ends_at_the_bad_offset(kind, call):
    """Only pyarrow knows that the text is shorter than this last offset says."""
    array = strings(kind, 2_000_000_000)[:32]
    chunks = pa.chunked_array([array[:3], array])
    for column, rows, place in [
        (array, 32, "0 to 31"),
        (chunks, 35, "3 to 34"),
        (pd.Series(pd.arrays.ArrowExtensionArray(chunks)), 35, "3 to 34"),
    ]:
        with pytest.raises(ValueError, match=f"^rows {place}: the Arrow array is not valid"):
            CALLS[call](column, rows)


def test_index_is_shown_as_its_type_reads_it():
    with pytest.raises(ValueError, match="the index 18446744073709551615 is outside"):
        batch.canonical_names(dictionary("uint64", 2**64 - 1))


def test_null_row_may_have_any_index():
    column = dictionary("int32", 99, mask=np.arange(40) == 31)
    result = batch.canonical_names(column)
    assert rows_of(result)[30:33] == ["/device:GPU:*", None, "/device:GPU:*"]
    assert result.indices.buffers()[1].address == column.indices.buffers()[1].address


OFFSETS, VIEW = struct.pack("2i", 0, 3), struct.pack("i4sii", 17, NAME, 0, 0)


@pytest.mark.parametrize(
    ("format", "buffers", "fields"),
    [
        ("u", [None, OFFSETS], {}),
        ("u", [None, None, b"gpu"], {}),
        ("u", [None, OFFSETS, b"gpu"], {"offset": 2**63 - 1}),
        ("u", [None, OFFSETS, b"gpu"], {"null_count": 1}),
        ("u", [None, OFFSETS, b"gpu"], {"n_children": 1}),
        ("u", [], {"n_buffers": 3}),
        ("vu", [None, VIEW, NAME, None], {}),
        ("vu", [None, VIEW, None, struct.pack("q", 17)], {}),
        ("vu", [None, VIEW, NAME, struct.pack("q", -(2**63))], {}),
    ],
)
def test_struct_that_contradicts_itself(format, buffers, fields):
    column = Producer(format, buffers, length=1, **fields)
    if not buffers:
        column.array.buffers = None
    with pytest.raises(ValueError, match="does not have the layout of its type"):
        batch.canonical_names(column)


def test_offsets_without_a_data_buffer():
    with pytest.raises(ValueError, match=r"row 0: .*offsets"):
        batch.canonical_names(Producer("u", [None, OFFSETS, None], length=1))


def test_negative_index_is_not_read_as_a_large_one():
    names = [f"/task:{task}" for task in range(256)]
    column = pa.DictionaryArray.from_arrays(pa.array([127, -128], pa.int8()), names, safe=False)
    with pytest.raises(ValueError, match="row 1: the index -128 is outside"):
        batch.canonical_names(column)
