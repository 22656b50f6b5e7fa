"""Columns that have no value, and so have whatever type their reader guessed."""

import io
import math

import pytest

from devspec import batch
from testkit.arrow_producer import Producer
from tests.batch.columns import ForeignArray, ForeignStream, np, pa, pd, pl, rows_of
from tests.batch.frames import ERRORS, READ_OPTIONS, VIEWS, read_devices
from tests.support import FIELDS

BLANK_CSV, NAMED_CSV = "node,device\na,\nb,\n", "node,device\na,/gpu:0\nb,\n"
OPTIONS = [*READ_OPTIONS, {"engine": "pyarrow", "dtype": "category"}]
FLOATS = ["float16", "float32", "float64"]
ARROW_TYPES = [pa.null(), pa.float64(), pa.int64(), pa.bool_(), pa.binary(), pa.date32(), pa.list_(pa.int8())]
POLARS_TYPES = [pl.Null, pl.Float64, pl.Int64, pl.Boolean, pl.Date, pl.List(pl.String), pl.Object]

ARROW = {
    **{str(kind): pa.nulls(2, kind) for kind in ARROW_TYPES},
    **{f"NaN {kind}": pa.array(np.array([1, math.nan, math.nan], kind))[1:] for kind in FLOATS},
    "NaN and null": pa.array([math.nan, None]),
    "slice": pa.array([1] * 9 + [None, None, 2])[9:11],
    "dictionary of null": pa.nulls(2).dictionary_encode(),
    "null indices": pa.DictionaryArray.from_arrays(pa.nulls(2, pa.int8()), [1.5]),
    "indices of nulls": pa.DictionaryArray.from_arrays([1, 2], pa.array([1.5, None, math.nan])),
}
CHUNKED = {name: pa.chunked_array([array[:1], array[:0], array[1:]]) for name, array in ARROW.items()}
BLANK = {
    **{f"array {name}": array for name, array in ARROW.items()},
    **{f"chunked {name}": chunks for name, chunks in CHUNKED.items()},
    **{f"foreign array {name}": ForeignArray(array) for name, array in ARROW.items()},
    **{f"foreign stream {name}": ForeignStream(chunks) for name, chunks in CHUNKED.items()},
    **{f"read_csv {options}": read_devices(BLANK_CSV, options) for options in OPTIONS},
    **{f"pandas {kind}": pd.Series([None, None], dtype=kind) for kind in ["Float64", "boolean", "M8[ns]"]},
    "pandas unused categories": pd.Series(pd.Categorical([None, None], [1, 2])),
    **{f"polars {kind}": pl.Series([None, None], dtype=kind) for kind in POLARS_TYPES},
    "polars read_csv": pl.read_csv(io.StringIO(BLANK_CSV))["device"],
    "polars NaN": pl.Series([math.nan, None]),
    **{f"numpy {kind}": np.full(2, math.nan, kind) for kind in FLOATS},
    "numpy masked": np.ma.array([1, 2], mask=True),
    "numpy masked and NaN": np.ma.array([1, math.nan], mask=[True, False]),
}


def results_of(column, others, errors="raise"):
    yield batch.canonical_names(column, errors=errors)
    yield batch.canonicalize(column, "/job:a", errors=errors)
    for other in ["/job:a", column, *others]:
        yield batch.merge(column, other, errors=errors)
        yield batch.merge(other, column, errors=errors)
    fields = batch.fields(column, errors=errors)
    for field in FIELDS:
        yield fields[field]


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("kind", BLANK)
def test_blank_column_is_all_missing(kind, errors):
    rows = ["/gpu:0", "bad"]
    others = [rows, np.array(rows), pa.array(rows), pl.Series(rows), pd.Series(rows)]
    for result in results_of(BLANK[kind], others, errors):
        assert pd.isna(rows_of(result)).tolist() == [True, True]


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_view_of_a_blank_column(options, view):
    values = VIEWS[view](read_devices(BLANK_CSV, options))
    for result in results_of(values, []):
        assert pd.isna(result).tolist() == [True] * len(values)


@pytest.mark.parametrize(
    "column",
    [
        np.array([]),
        pd.Series([], dtype=float),
        pl.Series([]),
        pa.array([]),
        pa.array([], pa.int64()),
        pa.chunked_array([], pa.null()),
        ForeignArray(pa.array([])),
    ],
)
def test_column_without_rows(column):
    for result in results_of(column, [[]]):
        assert rows_of(result) == []


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_result_has_the_dtype_that_pandas_gives_a_column_with_a_name(options):
    blank = read_devices(BLANK_CSV, options).set_axis([7, 5])
    result, named = batch.canonical_names(blank), read_devices(NAMED_CSV, options)
    assert result.dtype.name == named.dtype.name
    assert str(result.iloc[0]) == str(named.iloc[1])
    assert (result.name, list(result.index)) == ("device", [7, 5])


def test_result_is_a_column_of_text():
    result = batch.canonical_names(pl.Series("where", [None]))
    assert (result.name, result.dtype) == ("where", pl.String)
    result = batch.canonical_names(CHUNKED["null"])
    assert (result.type, [len(chunk) for chunk in result.chunks]) == (pa.string(), [1, 0, 1])
    assert batch.canonical_names(ARROW["null indices"]).type == pa.dictionary(pa.int8(), pa.string())
    assert batch.fields(pa.nulls(1))["task"].type == pa.int64()
    result = batch.canonical_names(np.full((2, 3), math.nan))
    assert (result.shape, result.dtype) == ((2, 3), object)


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize(
    "column",
    [
        np.array([math.nan, 0]),
        np.ma.array([1, 2], mask=[True, False]),
        pd.Series([math.nan, 0]),
        pd.Series([None, 0], dtype="Int64"),
        pd.Series([None, 0], dtype="category"),
        pd.Series([None, 0], dtype="int64[pyarrow]"),
        pl.Series([None, math.nan, 0.0]),
        pl.Series([[None]]),
        *[pa.array(np.array([math.nan, math.inf], kind)) for kind in FLOATS],
        pa.chunked_array([[None], [None, 0]], pa.int64()),
        ForeignArray(pa.array([None, False])),
        pa.DictionaryArray.from_arrays([0, 1], pa.array([None, 1.5])),
        pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])]),
        pa.RunEndEncodedArray.from_arrays([2], ["gpu"]),
        pa.table({"device": pa.nulls(0)}),
    ],
)
def test_one_real_value_or_a_table_is_of_the_wrong_type(column, errors):
    with pytest.raises(TypeError, match="expected a column of strings"):
        batch.canonical_names(column, errors=errors)


def test_producer_that_has_not_counted_its_nulls():
    blank = Producer("c", [b"\x01", b"abc"], length=2, offset=1, null_count=-1)
    assert rows_of(batch.canonical_names(blank)) == [None, None]
    with pytest.raises(TypeError, match="int8"):
        batch.canonical_names(Producer("c", [b"\x04", b"abc"], length=2, offset=1, null_count=-1))


@pytest.mark.parametrize(
    ("format", "buffers", "length"), [("n", [], -1), ("g", [None, None], 1), ("g", [], 1)]
)
def test_blank_struct_that_contradicts_itself(format, buffers, length):
    with pytest.raises(ValueError, match="does not have the layout of its type"):
        batch.canonical_names(Producer(format, buffers, length=length))
