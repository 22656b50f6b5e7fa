"""Threads, objects that call back, leaks, and the limits under a cap on memory and time."""

import contextlib
import gc
import itertools
import random
import sys
import sysconfig
import textwrap
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import SimpleNamespace

import pytest

import devspec
from devspec import DeviceSpec, DeviceSpecV1, batch, graph
from testkit.wire import node, saved_model
from tests.support import ROOT, run_python


def modules_ending_in(suffix):
    package = Path(devspec.__file__).parent
    files = [file.relative_to(package) for file in package.rglob(f"*{suffix}")]
    return sorted(".".join(["devspec", *file.parts]).removesuffix(suffix) for file in files)


# The first suffix names this interpreter, so extensions that were built for another are left out.
EXTENSIONS = modules_ending_in(EXTENSION_SUFFIXES[0])


def test_every_extension_is_found_and_loads():
    assert "devspec._parse" in EXTENSIONS
    # A wheel has no .pyx files. It does have the stub of each.
    sources = modules_ending_in(".pyx") or modules_ending_in(".pyi")
    assert set(sources) - set(EXTENSIONS) == set()
    done = run_python("-c", f"import {', '.join(EXTENSIONS)}")
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free-threaded Python")
def test_no_module_turns_the_gil_on():
    done = run_python("-c", f"import sys, {', '.join(EXTENSIONS)}; print(sys._is_gil_enabled())")
    assert (done.stdout.strip(), done.stderr) == (b"False", b"")


@pytest.mark.large
def test_threads_that_parse_merge_evict_clear_and_resize():
    names = [f"/gpu:{task % 4}/task:{task}" for task in range(64)]
    shared, mutable, data = list(names), DeviceSpecV1(task=0), node("n", "/gpu:0")

    def work(seed):
        rng = random.Random(seed)
        for step in range(20_000):
            task = rng.randrange(64)
            expected = f"/task:{task}/device:GPU:{task % 4}"
            assert (
                devspec.canonical_name(names[task])
                == DeviceSpec.from_string(expected).to_string()
                == expected
            )
            assert devspec.merge("/job:a", names[task]) == f"/job:a{expected}"
            if step % 50 == 0:
                devspec.cache_configure(maxsize=rng.choice([0, 1, 7, 500]))
                mutable.task, shared[task] = task, f"/task:{step}"
                assert mutable.to_string().startswith("/task:")
                assert len(batch.canonical_names(shared)) == 64
            if step % 500 == 0:
                devspec.cache_clear()
                assert graph.rewrite_bytes(data, graph.canonical) == node("n", "/device:GPU:0")
            info = devspec.cache_info()
            assert info.currsize <= info.maxsize

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.large
def test_threads_that_share_a_column_and_its_result():
    pyarrow = pytest.importorskip("pyarrow")
    column = pyarrow.array([None, "/job:é", *(f"/gpu:0/task:{task}" for task in range(998))] * 150)
    expected = [None, "/job:é", *(f"/task:{task}/device:GPU:0" for task in range(998))] * 150
    shared = batch.canonical_names(SimpleNamespace(__arrow_c_array__=column.__arrow_c_array__))
    wanted = pyarrow.array(expected)

    def work(_):
        results = batch.canonical_names(column), batch.merge(column, shared), pyarrow.array(shared)
        return all(result.equals(wanted) for result in results)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(40))) == [True] * 40


def meddle(*_):
    devspec.cache_configure(maxsize=1)
    devspec.cache_clear()
    return devspec.canonical_name("/cpu:9")


def test_string_subclass_that_calls_back():
    class Meddling(str):
        __hash__ = __eq__ = __str__ = __len__ = __del__ = meddle

    assert devspec.merge(Meddling("/job:a"), Meddling("/gpu:0")) == "/job:a/device:GPU:0"
    assert batch.canonical_names(Meddling(name) for name in ("gpu", "gpu", "/job:é")) == [
        "/device:GPU:*",
        "/device:GPU:*",
        "/job:é",
    ]


def test_argument_that_initializes_the_spec_first():
    spec = DeviceSpec.__new__(DeviceSpec)

    class Job:
        def __str__(self):
            spec.__init__(job="first")
            return "second"

    spec.__init__(job=Job())
    assert (spec.job, spec.to_string()) == ("first", "/job:first")


@pytest.mark.parametrize(
    ("change", "rows"), [(list.clear, 2), (lambda values: values.extend(["gpu"] * 999), 1002)]
)
def test_property_that_changes_the_list_being_read(change, rows):
    class Meddling:
        replica = task = device_type = device_index = None

        @property
        def job(self):
            change(values)
            return meddle() and "a"

    values = ["".join(["/gpu", ":0"]), Meddling(), "/cpu:0"]
    result = batch.canonical_names(values)
    assert (result[:2], len(result)) == (["/device:GPU:0", "/job:a"], rows)


def test_rule_that_rewrites_and_changes_its_input():
    data = bytearray(node("a", "/gpu:0") + node("b", "/gpu:1"))

    def rule(name):
        data.clear()
        return next(iter(graph.count_devices(graph.rewrite_bytes(node("n", name), graph.canonical))))

    assert graph.rewrite_bytes(data, rule) == node("a", "/device:GPU:0") + node("b", "/device:GPU:1")


FAILING_CALLS = [
    lambda: devspec.canonical_name("/task:x"),
    lambda: devspec.canonical_name("/job:é/cpu:0/epu:0"),
    lambda: devspec.merge("/gpu:0", [1]),
    lambda: DeviceSpec("job", 1, "x"),
    lambda: batch.fields(["/job:a", "/job:é", "cuda:0"]),
    lambda: batch.merge(["/job:a"], ["", ""]),
    lambda: graph.rewrite_bytes(saved_model(node("n", "/gpu:0") + b"\x0a\x05"), graph.canonical),
    lambda: graph.rewrite_bytes(b'node { device: "gpu" } node { device: "\\q" }', graph.canonical),
    lambda: graph.rewrite_bytes(node("n", "junk"), graph.canonical),
    lambda: graph.rewrite_bytes(node("n", "gpu"), lambda name: int(name)),
]


@pytest.mark.memory
@pytest.mark.parametrize("call", FAILING_CALLS)
def test_error_path_leaks_no_object(call):
    def blocks_after(calls):
        for _ in range(calls):
            with contextlib.suppress(ValueError, TypeError):
                call()
                pytest.fail("the call must raise")
        gc.collect()
        getattr(sys, "_clear_internal_caches", lambda: sys._clear_type_cache())()
        return sys.getallocatedblocks()

    # The interpreter's own caches fill up and then stay as they are. A leak grows in every round.
    counts = [blocks_after(300) for _ in range(6)]
    assert min(after - before for before, after in itertools.pairwise(counts)) < 30


@pytest.mark.memory
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
@pytest.mark.parametrize(
    ("call", "shown"),
    [
        ("devspec.canonical_name('/' * 10**8)", "limit of 4,096"),
        ("runtime.parse_full_name('/job:a' * 10**7)", "limit of 4,096"),
        ("graph.rewrite_bytes(node('n', 'x' * 10**7), graph.canonical)", "limit of 4,096"),
        ("graph.count_devices(b'node {' * 10**7)", "limit of 100 levels"),
        ("graph.count_devices(node('n') + b'K' * 10**7)", "limit of 100 levels"),
        ("graph.rewrite_bytes(node('n', 'gpu') * 10**6, lambda _: '/job:' + 'j' * 4000)", "limit of 2 GiB"),
        (
            "graph.rewrite_bytes(b'node{device:\"gpu\"}' * 10**6, lambda _: '/job:' + 'j' * 4000)",
            "MemoryError",
        ),
    ],
)
def test_limit_holds_under_a_cap_on_memory_and_time(call, shown):
    script = f"""
        import resource, devspec
        from devspec import graph, runtime
        from testkit.wire import node
        mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (mapped + (400 << 20),) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        try:
            {call}
        except (ValueError, MemoryError) as error:
            print(repr(error))
    """
    done = run_python("-c", textwrap.dedent(script), cwd=ROOT)
    assert shown in done.stdout.decode(), done.stderr
    assert len(done.stdout) < 1000
