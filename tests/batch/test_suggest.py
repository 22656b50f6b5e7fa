import pytest

from devspec import DeviceSpecError, batch
from tests.batch.columns import MAKERS, pa, pd, pl, rows_of

LABELS = ["/gpu:0/stream:all Compute", "/cpu:1", "/gpu:0/memcpy Tensors", "/job:w/cpu:0 Compute"]
NAMES = ["/device:GPU:0", "/device:CPU:1", "/device:GPU:0", "/job:w/device:CPU:0"]
containers = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


@containers
def test_each_function_takes_the_suggestion(make):
    assert rows_of(batch.canonical_names(make(LABELS), errors="suggest")) == NAMES
    assert rows_of(batch.merge(make(LABELS), make(LABELS), errors="suggest")) == NAMES
    assert rows_of(batch.fields(make(LABELS), errors="suggest")["device_index"]) == [0, 1, 0, 0]


@containers
def test_row_without_a_suggestion_raises(make):
    with pytest.raises(DeviceSpecError, match="Allocators") as caught:
        batch.canonical_names(make([*LABELS, "Allocators"]), errors="suggest")
    assert caught.value.index == 4


def test_type_in_small_letters_is_put_in_capitals():
    assert batch.canonicalize(["/device:xpu:1"], errors="suggest") == ["/replica:0/task:0/device:XPU:1"]


TRACE = ["Allocators", *LABELS, "Allocators", "Übersicht"]


@containers
def test_coerce_gives_the_suggestion_or_else_missing(make):
    names = [None, *NAMES, None, None]
    assert rows_of(batch.canonical_names(make(TRACE), errors="coerce")) == names
    assert rows_of(batch.merge("", make(TRACE), errors="coerce")) == names
    assert rows_of(batch.merge(make(TRACE), "", errors="coerce")) == names
    assert rows_of(batch.fields(make(TRACE), errors="coerce")["device_index"]) == [
        None,
        0,
        1,
        0,
        0,
        None,
        None,
    ]
    full = batch.canonicalize(make(["Allocators", "cuda:1", "/device:xpu:1"]), errors="coerce")
    assert rows_of(full) == [None, "/replica:0/task:0/device:GPU:1", "/replica:0/task:0/device:XPU:1"]


@containers
@pytest.mark.parametrize("other", ["list", "array string", "pandas categorical"])
def test_coerce_of_pairs_is_missing_if_either_side_is(make, other):
    outer, inner = ["Allocators", "job=a", "/job:b"], ["/gpu:0", "cuda:1", "Allocators"]
    expected = [None, "/job:a/device:GPU:1", None]
    assert rows_of(batch.merge(make(outer), MAKERS[other](inner), errors="coerce")) == expected
    assert rows_of(batch.merge(MAKERS[other](outer), make(inner), errors="coerce")) == expected


def test_coerce_leaves_no_category_for_a_label_without_a_suggestion():
    names = ["/device:GPU:0", "/device:CPU:1", "/job:w/device:CPU:0"]
    categories = ["Allocators", *LABELS]
    result = batch.canonical_names(pd.Series(pd.Categorical(categories, categories)), errors="coerce")
    assert list(result.cat.categories) == names
    assert (
        batch.canonical_names(pa.array(TRACE).dictionary_encode(), errors="coerce").dictionary.tolist()
        == names
    )
    result = batch.canonical_names(pl.Series(categories, dtype=pl.Enum(categories)), errors="coerce")
    assert result.dtype == pl.Enum(names)


def test_coerce_still_refuses_a_row_of_the_wrong_type():
    with pytest.raises(TypeError, match=r"row 1: .* got int"):
        batch.canonical_names(["Allocators", 3], errors="coerce")
