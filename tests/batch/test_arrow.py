import gc
import sys
import threading
import weakref

import pytest

from devspec import DeviceSpecError, batch
from testkit.processes import growth_mb
from tests.batch.columns import ARROW_TYPES, ForeignArray, ForeignStream, np, pa, pd, rows_of
from tests.support import run_python


def raw_strings(offsets, data):
    buffers = [None, pa.py_buffer(np.array(offsets, np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


@pytest.mark.parametrize("kind", [*ARROW_TYPES[:3], pa.dictionary(pa.int32(), pa.string())], ids=str)
@pytest.mark.large
def test_column_large_enough_for_threads(kind):
    tasks = [None if row % 1001 == 0 else row % 70_000 for row in range(300_000)]
    column = pa.array([None if task is None else f"/gpu:0/task:{task}" for task in tasks]).cast(kind)
    expected = [None if task is None else f"/task:{task}/device:GPU:0" for task in tasks]
    assert rows_of(batch.canonical_names(column)) == expected
    assert rows_of(batch.merge(pa.chunked_array([column[:77], column[77:]]), column)) == expected
    assert rows_of(batch.fields(column)["task"]) == tasks


def test_first_bad_row_is_named_by_its_position_in_the_whole_column():
    good = pa.array(["/gpu:0"] * 200_000)
    for bad, shown in (
        (pa.array(["", "cuda"]), "'cuda'"),
        (raw_strings([0, 0, 6], b"/job:\xff"), "not valid UTF-8"),
    ):
        with pytest.raises(DeviceSpecError, match=shown) as caught:
            batch.canonical_names(pa.chunked_array([good, bad, good, pa.array(["later"])]))
        assert caught.value.index == 200_001


def test_result_cannot_be_invalid_utf8():
    with pytest.raises(UnicodeEncodeError):
        batch.merge("/job:\ud800", pa.array([""]))


def test_malformed_arrays_are_refused():
    with pytest.raises(ValueError, match=r"row 1: .*offsets"):
        batch.canonical_names(raw_strings([0, 3, 1, 3], b"gpu"))
    outside = pa.DictionaryArray.from_arrays([0, 2], ["gpu", "GPU"], safe=False)
    with pytest.raises(ValueError, match="row 1: the index 2 is outside"):
        batch.canonical_names(outside)


def test_numbers_at_the_ends_of_int64():
    column = pa.array([f"/task:{task}" for task in (2**63 - 1, -(2**63), 2**63, 10**30)])
    assert rows_of(batch.fields(column, errors="null")["task"]) == [2**63 - 1, -(2**63), None, None]
    with pytest.raises(DeviceSpecError, match=r"row 2: The task of .* int64"):
        batch.fields(column)
    for later in ("/replica:" + "9" * 20, "bad"):
        with pytest.raises(DeviceSpecError, match="row 0: The task"):
            batch.fields(pa.array(["/task:" + "9" * 20, later]))
    assert rows_of(batch.fields(pa.array(["/job:a/gpu:" + "9" * 19]), errors="keep")["job"]) == [None]
    assert batch.fields(pd.Series(column.to_pylist(), dtype=object))["task"].tolist()[3] == 10**30


def test_dictionary_that_stays_distinct_shares_its_indices():
    column = pa.array(["/gpu:0", None, "/gpu:1", "/gpu:0"]).dictionary_encode()[1:]
    result = batch.canonical_names(column)
    assert result.indices.buffers()[1].address == column.indices.buffers()[1].address
    del column
    assert rows_of(result) == [None, "/device:GPU:1", "/device:GPU:0"]


@pytest.mark.parametrize("kind", ARROW_TYPES[:3], ids=str)
def test_dictionary_that_chunks_share_is_written_once(kind):
    values = pa.array(["/job:worker/gpu:0", "/job:worker/gpu:1"], kind)
    result = batch.canonical_names(pa.chunked_array([pa.DictionaryArray.from_arrays([1], values)] * 3))
    assert len({chunk.dictionary.buffers()[1].address for chunk in result.chunks}) == 1


def test_indices_are_widened_when_pairs_outnumber_them():
    def encoded(names):
        return pa.array(names).cast(pa.dictionary(pa.int8(), pa.string()))

    result = batch.merge(
        encoded([f"/task:{n // 20}" for n in range(400)]), encoded([f"/gpu:{n % 20}" for n in range(400)])
    )
    assert result.type.index_type == pa.int32()
    assert rows_of(result) == [f"/task:{n // 20}/device:GPU:{n % 20}" for n in range(400)]


@pytest.mark.large
def test_output_past_two_gib_is_widened():
    job = "/job:" + "j" * 4000
    result = batch.merge(job, pa.array([""] * 540_000 + ["/gpu:1"]))
    result.validate(full=True)
    assert (result.type, result[-1].as_py()) == (pa.large_string(), f"{job}/device:GPU:1")


@pytest.mark.large
@pytest.mark.parametrize("kind", ARROW_TYPES[:4], ids=str)
def test_millions_of_rows_that_get_longer_and_have_late_nulls(kind):
    job = "/job:" + "j" * 70
    names, results = ["", "gpu", None, f"/cpu:0{job}"], ["", "/device:GPU:*", None, f"{job}/device:CPU:0"]
    picks = np.concatenate([np.zeros(1_100_000, int), np.arange(1_300_003) % 4])
    column = pa.array(names).take(picks).cast(kind)
    result = batch.canonical_names(pa.chunked_array([column[:5], column[5:2_200_000], column[2_200_000:]]))
    result.validate(full=True)
    assert [len(chunk) for chunk in result.chunks] == [5, 2_199_995, 200_003]
    assert result.cast(pa.string()).combine_chunks().equals(pa.array(results).take(picks))


@pytest.mark.large
def test_rows_that_are_already_written_are_widened_too():
    job = "/job:" + "j" * 4000
    picks = np.repeat([0, 1, 0], [1_100_000, 540_000, 1])
    short = pa.array(["/job:a", ""]).take(picks)
    result = batch.merge(job, pa.chunked_array([["/job:b", None], short]))
    result.validate(full=True)
    assert result.type == pa.large_string()
    shown = [result[row].as_py() for row in (0, 1, 2, 1_100_001, 1_100_002, -2, -1)]
    assert shown == ["/job:b", None, "/job:a", "/job:a", job, job, "/job:a"]


@pytest.mark.memory
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_long_column_needs_little_more_memory_than_its_result():
    setup = (
        "import pyarrow; from devspec import batch\n"
        "column = pyarrow.array([f'/task:{10**19 + n}' for n in range(100_000)])\n"
        "column = pyarrow.concat_arrays([column] * 80)"
    )
    result_mb = 8e6 * (26 + 4) / 1e6
    assert growth_mb(setup, "batch.canonical_names(column)") < result_mb + 150


def test_no_chunks_and_unequal_lengths():
    for kind in ARROW_TYPES:
        assert batch.canonical_names(pa.chunked_array([], kind)).type == kind
    with pytest.raises(ValueError, match="1 and 2 rows"):
        batch.merge(pa.array([""]), pa.array(["", ""]))


def test_result_can_be_taken_many_times_or_never_and_outlives_its_maker():
    result = batch.canonical_names(ForeignArray(pa.array(["gpu", "GPU"]).dictionary_encode()))
    unused = [result.__arrow_c_array__(), result.__arrow_c_stream__(), result.__arrow_c_schema__()]
    taken = [pa.array(result), pa.chunked_array(ForeignStream(result)), batch.canonical_names(result)]
    del result, unused
    assert [rows_of(column) for column in taken] == [["/device:GPU:*"] * 2] * 3
    thread = threading.Thread(target=taken.clear)
    thread.start()
    thread.join()


@pytest.mark.parametrize("text", [b"gpu", b"bad"])
def test_input_is_released_at_once(text):
    memory = np.frombuffer(text, np.uint8).copy()
    alive, column = weakref.ref(memory), raw_strings([0, 3], memory)
    gc.disable()
    try:
        try:
            result = batch.canonical_names(column)
        except DeviceSpecError:
            result = None
        assert column.to_pylist() == [text.decode()]
        del memory, column
        assert (alive(), result is None) == (None, text == b"bad")
    finally:
        gc.enable()


@pytest.mark.large
def test_long_chain_of_results_that_share_indices_is_freed():
    script = (
        "import pyarrow; from devspec import batch\n"
        "column = pyarrow.array(['/gpu:0', '/cpu:0']).dictionary_encode()\n"
        "for _ in range(60_000): column = batch.canonical_names(column)\n"
        "del column; print('freed')"
    )
    assert run_python("-c", script).stdout.strip() == b"freed"


def test_large_column_after_the_main_thread_has_returned():
    script = (
        "import threading, pyarrow; from devspec import batch\n"
        "column = pyarrow.array(['gpu'] * 200_000)\n"
        "def work(): threading.main_thread().join(); print(batch.canonical_names(column)[-1])\n"
        "threading.Thread(target=work).start()"
    )
    assert run_python("-c", script).stdout.strip() == b"/device:GPU:*"


def test_capsule_that_is_used_up():
    class Once:
        capsules = pa.array(["gpu"]).__arrow_c_array__()

        def __arrow_c_array__(self, requested_schema=None):
            return self.capsules

    batch.canonical_names(Once())
    with pytest.raises(ValueError, match="already been consumed"):
        batch.canonical_names(Once())


@pytest.mark.memory
def test_repeated_calls_leave_memory_flat():
    process = pytest.importorskip("psutil").Process()
    names = [f"/task:{task}/gpu:0" for task in range(3000)]

    def calls(count):
        for number in range(count):
            kind = [*ARROW_TYPES[:3], ARROW_TYPES[-1]][number % 4]
            good, bad = (pa.array([*names, last]).cast(kind) for last in ("", "bad"))
            call = [batch.canonical_names, batch.fields, lambda column: batch.merge(column, column)][
                number % 3
            ]
            call(good)
            with pytest.raises(DeviceSpecError):
                call(bad)
        gc.collect()
        return process.memory_info().rss, pa.total_allocated_bytes()

    before, after = calls(100), calls(500)
    assert after[1] == before[1]
    assert after[0] - before[0] < 4e6  # one leaked buffer of codes in each call would be 12 MB
