"""NaN and `pandas.NA` outside a Series, as a column's `.values` or `.tolist()` has them."""

import math

import pytest

from devspec import DeviceSpecError, batch
from tests.batch.columns import MAKERS, np, pd, rows_of
from tests.batch.frames import ERRORS, READ_OPTIONS, VIEWS, read_devices
from tests.support import FIELDS, run_python

MISSING = [math.nan, np.float64("nan"), np.float32("nan"), np.float16("nan"), np.longdouble("nan"), pd.NA]


def shown(rows):
    return [row if isinstance(row, str | int) else str(row) for row in rows]


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("options", READ_OPTIONS, ids=str)
def test_view_of_a_column_with_a_blank(options, view, errors):
    values = VIEWS[view](read_devices("node,device\na,/gpu:1\nb,\n", options))
    blank = "<NA>" if "dtype_backend" in options else "nan"
    assert shown(batch.canonical_names(values, errors=errors)) == ["/device:GPU:1", blank]
    assert shown(batch.canonicalize(values, errors=errors)) == ["/replica:0/task:0/device:GPU:1", blank]
    for pair in [("/job:a", values), (values, "/job:a"), (["/job:a"] * 2, values), (values, ["/job:a"] * 2)]:
        assert shown(batch.merge(*pair, errors=errors)) == ["/job:a/device:GPU:1", blank]
    assert shown(batch.fields(values, errors=errors)["device_index"]) == [1, blank]


@pytest.mark.parametrize("make", [list, iter, lambda rows: np.array(rows, object)])
@pytest.mark.parametrize("missing", MISSING, ids=repr)
def test_missing_value_comes_back_itself_and_none_is_the_empty_name(missing, make):
    first, second = batch.canonical_names(make([missing, None]))
    assert first is missing
    assert second == ""
    for field in FIELDS:
        assert batch.fields(make([missing]))[field][0] is missing


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("missing", [math.nan, np.float32("nan"), pd.NA], ids=repr)
@pytest.mark.parametrize("kind", MAKERS)
def test_missing_value_is_merged_into_any_container(kind, missing, errors):
    column, rows = MAKERS[kind](["bad", "/job:a"]), [missing, "/gpu:0"]
    for result in (batch.merge(column, rows, errors=errors), batch.merge(rows, column, errors=errors)):
        first, second = rows_of(result)
        assert pd.isna(first)
        assert second == "/job:a/device:GPU:0"


def test_masked_array_with_missing_values_that_are_not_masked():
    column = np.ma.array([pd.NA, math.nan, "bad", "gpu"], object, mask=[False, False, True, False])
    assert batch.canonical_names(column).tolist() == [None, None, None, "/device:GPU:*"]


def test_lone_surrogate_after_a_missing_value_is_named():
    with pytest.raises(DeviceSpecError, match=r"row 1: .* not valid UTF-8"):
        batch.merge(np.array([b"", b""]), [pd.NA, "/job:\udc80"])


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("number", [0.0, math.inf, np.float32(1)], ids=repr)
def test_other_floats_are_of_the_wrong_type(number, errors):
    with pytest.raises(TypeError, match=r"row 1: .* got float"):
        batch.canonical_names([math.nan, number], errors=errors)


def test_no_library_is_imported_to_tell_what_is_missing():
    code = """
import sys
from devspec import batch
try:
    batch.canonical_names([float("nan"), 1])
except TypeError as error:
    print(error.index, "pandas" in sys.modules, "numpy" in sys.modules)
"""
    assert run_python("-c", code).stdout.split() == [b"1", b"False", b"False"]
