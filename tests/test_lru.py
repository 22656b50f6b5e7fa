import functools

import pytest
from hypothesis import given
from hypothesis import strategies as st

import devspec
from devspec import DeviceSpec, cache_clear, cache_configure, cache_info

parse = DeviceSpec.from_string


def test_spellings_share_one_spec_and_count_apart():
    cache_clear()
    assert parse("/gpu:0") is parse("/device:GPU:0") is parse("/gpu:0")
    assert cache_info() == (1, 2, 16384, 2)


def test_new_spelling_finds_a_spec_that_only_its_sibling_kept_alive():
    cache_configure(maxsize=3)
    spec = parse("/device:GPU:0")
    for task in range(50):
        assert parse("/gpu:0") is spec
        parse(f"/task:{task}")
    assert parse("/device:GPU:0") is spec


@given(
    st.integers(0, 6), st.lists(st.tuples(st.sampled_from(["/gpu:", "/GPU:", "/job:é"]), st.integers(0, 3)))
)
def test_counters_follow_functools_lru_cache(maxsize, names):
    model = functools.lru_cache(maxsize)(str)
    cache_configure(maxsize=maxsize)
    cache_clear()
    for prefix, index in names:
        model(f"{prefix}{index}")
        devspec.canonical_name(f"{prefix}{index}")
        assert cache_info()._asdict() == model.cache_info()._asdict()


def test_strings_with_the_same_stored_bytes_stay_apart():
    assert parse("/:").to_string() == ""
    with pytest.raises(devspec.DeviceSpecError):
        parse(b"/:".decode("utf-16-le"))


def test_shrinking_keeps_the_most_recent_and_old_specs_stay_valid():
    specs = [parse(f"/task:{task}") for task in range(1000)]
    cache_configure(maxsize=2)
    assert cache_info().currsize == 2
    assert parse("/task:998") is specs[998]
    assert parse("/task:0") is not specs[0]
    cache_clear()
    assert [spec.task for spec in specs] == list(range(1000))


def test_full_cache_holds_exactly_the_most_recent():
    specs = [parse(f"/task:{task}") for task in range(17_000)]
    assert cache_info().currsize == 16384
    assert all(parse(f"/task:{task}") is specs[task] for task in range(17_000 - 16384, 17_000, 7))
    assert parse("/task:615") is not specs[615]


def test_zero_turns_the_cache_off():
    cache_configure(maxsize=0)
    assert parse("/gpu:0") is not parse("/gpu:0")
    assert cache_info().currsize == 0


@pytest.mark.parametrize(("maxsize", "error"), [(-1, ValueError), (None, TypeError), (1.5, TypeError)])
def test_bad_size_changes_nothing(maxsize, error):
    with pytest.raises(error):
        cache_configure(maxsize=maxsize)
    assert cache_info().maxsize == 16384
