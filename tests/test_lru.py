import functools
import sys
from collections import OrderedDict

import pytest
from hypothesis import example, given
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


class Model:
    """The cache in plain Python. A spec is shared for as long as any spelling of its name is cached."""

    def __init__(self, maxsize):
        self.names, self.specs = OrderedDict(), {}
        self.maxsize, self.hits, self.misses = maxsize, 0, 0

    def use(self, spelling, name):
        self.hits += spelling in self.names
        self.misses += spelling not in self.names
        self.names[spelling] = name
        self.names.move_to_end(spelling)
        self.resize(self.maxsize)

    def resize(self, maxsize):
        self.maxsize = maxsize
        while len(self.names) > maxsize:
            self.names.popitem(last=False)
        self.specs = {name: spec for name, spec in self.specs.items() if name in self.names.values()}


NAMES = {
    **dict.fromkeys(["/gpu:0", "/GPU:0", "/device:GPU:0", "gpu:00"], "/device:GPU:0"),
    **dict.fromkeys(["/task:1", "task:1/"], "/task:1"),
    **dict.fromkeys(["/job:é", "job:é"], "/job:é"),
}
FIELD_ORDER = ["/job:é", "/task:1", "/device:GPU:0"]
spellings = st.sampled_from(list(NAMES))
# Decoding gives an equal string that is a new object.
texts = spellings | spellings.map(lambda text: text.encode().decode())
steps = st.one_of(
    st.tuples(st.just("canonical_name"), texts),
    st.tuples(st.just("from_string"), texts),
    st.tuples(st.just("merge"), texts, texts),
    st.tuples(st.just("resize"), st.integers(0, 8)),
    st.sampled_from([("clear",), ("refuse",)]),
)


@pytest.mark.large
@given(st.integers(0, 8), st.lists(steps, min_size=30, max_size=100))
@example(
    2,
    [
        ("canonical_name", "/GPU:0"),
        ("from_string", "/gpu:0"),
        ("canonical_name", "/GPU:0"),
        ("canonical_name", "/task:1"),
        ("from_string", "/GPU:0"),
    ],
)
def test_mixed_calls_follow_an_ordered_dict(maxsize, steps):
    cache_configure(maxsize=maxsize)
    cache_clear()
    model, handed_out = Model(maxsize), []
    for action, *arguments in steps:
        if action == "resize":
            cache_configure(*arguments)
            model.resize(*arguments)
        elif action == "clear":
            cache_clear()
            model = Model(model.maxsize)
        elif action == "refuse":
            with pytest.raises(devspec.DeviceSpecError):
                devspec.canonical_name("/gpu:x")
            model.misses += 1
        elif action == "from_string":
            spec, name = parse(*arguments), NAMES[arguments[0]]
            assert spec.to_string() == name
            if name in model.specs:
                assert spec is model.specs[name]
            else:
                assert not any(spec is earlier for earlier in handed_out)
            handed_out.append(spec)
            model.specs[name] = spec
            model.use(*arguments, name)
        else:
            names = [NAMES[text] for text in arguments]
            assert getattr(devspec, action)(*arguments) == "".join(sorted(set(names), key=FIELD_ORDER.index))
            for text in arguments:
                model.use(text, NAMES[text])
        assert cache_info() == (model.hits, model.misses, model.maxsize, len(model.names))


def test_specs_outlast_their_spellings_while_thousands_of_siblings_are_cached():
    cache_configure(maxsize=6000)
    specs = [parse(f"task:{task}") for task in range(3000)]
    for task in range(6000):
        devspec.canonical_name(f"/task:{task}")
    assert all(parse(f"/task:{task}") is spec for task, spec in enumerate(specs))


@pytest.mark.parametrize("drop", [cache_clear, lambda: cache_configure(maxsize=0)])
def test_emptied_cache_keeps_no_reference(drop):
    text, spec = b"/task:7/gpu:0".decode(), DeviceSpec(task=1)
    before = sys.getrefcount(text), sys.getrefcount(spec)
    devspec.canonical_name(text)
    for _ in range(3):
        devspec.merge(text, spec)
        spec.make_merged_spec(spec)
    drop()
    assert (sys.getrefcount(text), sys.getrefcount(spec)) == before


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
