"""What a search meets, under every command."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devspec import graph
from testkit.wire import event, field, node, saved_model
from tests.cli.helpers import FREE, PINNED, files, packed, write
from tests.stores.helpers import CANONICAL, LEGACY, UPDATED, lines, model, rewritten
from tests.support import posix_only, words_of

NESTED = {
    "ranker/saved_model.pb": saved_model(FREE),
    "ranker/assets/not_searched.pb": PINNED,
    "ranker/1/saved_model.pb": saved_model(PINNED),
    "ranker/2/saved_model.pb": saved_model(PINNED),
}


def test_versions_inside_a_model_are_models(command):
    write(NESTED)
    status, out, _ = command("check", "-r", "store")
    assert status == 1
    assert "3 models: 1 passed, 2 with problems" in out
    assert command("fix", "-r", "store", "-o", "out")[0] == 0
    assert "3 models: 3 passed" in command("check", "-r", "out")[1]
    assert Path("out/ranker/assets/not_searched.pb").read_bytes() == PINNED


def test_versions_inside_an_archived_model_are_models():
    write({"hub.tar.gz": packed(NESTED | {"lost/variables/variables.index": b"x"})}, ".")
    found = [Path(path).as_posix() for path in graph.find("hub.tar.gz")]
    assert found == [f"hub.tar.gz/{name}" for name in ("lost", "ranker", "ranker/1", "ranker/2")]


def test_copy_of_a_folder_with_other_models_is_refused(command):
    write(NESTED | {"ranker/labels.pbtxt": b"item {}"})
    status, _, err = command("clear", "store/ranker", "-o", "out")
    assert status == 2
    assert f"{os.path.join('store/ranker', '1')}, {os.path.join('store/ranker', '2')}." in err
    assert "add -r" in err
    assert not os.path.exists("out")
    for version in "12":
        shutil.rmtree(f"store/ranker/{version}")
    assert command("clear", "store/ranker", "-o", "out")[0] == 0
    assert files("out") == files("store/ranker")


@pytest.mark.parametrize("source", ["store", "store/ranker"])
def test_error_in_python_does_not_advise_an_option(source):
    write(NESTED)
    with pytest.raises(graph.GraphError) as caught:
        graph.rewrite(source, "out", graph.canonical)
    assert "-r" not in str(caught.value)


def test_archive_counts_in_a_dry_run_and_stops_a_run_that_writes(command):
    write(
        {"model.tar.gz": packed(model("1")), "clean.tar.gz": packed(model("1", CANONICAL)), "a.pb": CANONICAL}
    )
    before = files("store")
    assert command("canonicalize", "-r", "store", "--check")[0] == 1
    assert command("canonicalize", "store/model.tar.gz", "--check")[0] == 1
    assert command("canonicalize", "store/model.tar.gz", "--dry-run")[0] == 0
    for output in (["--in-place"], ["-o", "out"]):
        status, _, err = command("canonicalize", "-r", "store", *output)
        assert status == 2
        assert err.startswith(f"devspec: {Path('store/model.tar.gz/1')}: this is in an archive")
        assert err.endswith("Unpack it first.\n")
    assert files("store") == before
    assert files("out") == {name: before[name] for name in ("a.pb", "clean.tar.gz")}


@posix_only
def test_model_behind_a_link_counts_in_a_dry_run_and_is_never_written(command):
    write({"a.pb": CANONICAL})
    write(model("1") | model("2", CANONICAL), "outside")
    os.symlink("../outside", "store/shared")
    before = files("outside")
    assert command("canonicalize", "-r", "store", "--check")[0] == 1
    status, out, err = command("canonicalize", "-r", "store", "--in-place")
    assert status == 2
    assert "store/shared/1: this would change, but it lies behind the link store/shared" in err
    assert os.path.realpath("outside/1") in err
    assert "2 unchanged, 1 with errors" in out
    assert command("canonicalize", "-r", "store", "-o", "out")[0] == 2
    assert command("canonicalize", "-r", "store", "-o", "out2", "--exclude", "shared")[0] == 0
    assert files("outside") == before


@posix_only
def test_advice_mends_a_model_behind_a_link_and_spares_what_is_excluded(command):
    write({"a.pb": PINNED})
    write({"1/saved_model.pb": saved_model(PINNED), "old/saved_model.pb": saved_model(PINNED)}, "outside")
    os.symlink("../outside", "store/shared")
    check = ["check", "-r", "store", "--exclude", "shared/old"]
    advice = command(*check)[1].rpartition("run: ")[2]
    assert command(*words_of(advice)[1:])[0] == 0
    assert command(*check)[0] == 0
    assert Path("outside/old/saved_model.pb").read_bytes() == saved_model(PINNED)


@posix_only
@pytest.mark.parametrize("jobs", [1, 2])
def test_versions_that_share_a_graph_both_get_a_new_fingerprint(command, jobs):
    write(model("1") | model("2") | model("3") | {"other.pb": LEGACY})
    for version, target in [("1", "2"), ("3", "1")]:
        os.remove(f"store/{version}/saved_model.pb")
        os.symlink(f"../{target}/saved_model.pb", f"store/{version}/saved_model.pb")
    swap = ["--map", "/gpu:0=/gpu:1", "/gpu:1=/gpu:0"]
    status, out, _ = command("remap", "-r", "store", "--in-place", "-j", jobs, *swap)
    assert status == 0
    assert "4 models: 4 changed" in out
    for version in "123":
        assert Path(f"store/{version}/saved_model.pb").read_bytes() == saved_model(node("a", "/device:GPU:1"))
        assert Path(f"store/{version}/fingerprint.pb").read_bytes() == UPDATED
    assert os.path.islink("store/1/saved_model.pb")


@posix_only
@pytest.mark.parametrize("excluded", ["old", "old/1"])
def test_graph_that_an_excluded_model_links_to_is_not_changed(command, excluded):
    write(model("1") | model("2") | model(excluded))
    graph, target = f"{excluded}/saved_model.pb", os.path.abspath("store/1/saved_model.pb")
    os.remove(f"store/{graph}")
    os.symlink(target, f"store/{graph}")
    os.symlink("loop", "store/old/loop")
    links = {graph: target, "old/loop": "loop"}
    in_place = ["-r", "store", "--in-place", "--exclude", "old"]
    status, _, err = command("canonicalize", *in_place)
    assert status == 2
    assert f"store/1: a rewrite would also change store/{excluded}, which is excluded" in err
    assert files("store") == model("1") | rewritten("2") | model(excluded) | links
    assert command("remap", *in_place, "--map", "/cpu:0=/cpu:1")[0] == 0
    assert command("canonicalize", "-r", f"store/{excluded}", *in_place[1:])[0] == 0
    assert files("store") == rewritten("1") | rewritten("2") | rewritten(excluded) | links


@pytest.mark.parametrize("named", ["store/old", "store/old/a", "store/old/a/1"])
@pytest.mark.parametrize("order", [1, -1])
def test_search_does_not_exclude_a_folder_that_is_named_beside_it(command, named, order):
    write(model("1") | model("old/a/1") | model("other/old"))
    status, out, _ = command("show", "-r", *["store", named][::order], "--json", "--exclude", "old")
    assert (status, sorted(lines(out))) == (0, ["store/1", "store/old/a/1"])


@posix_only
def test_excluded_link_to_a_folder_does_not_stop_its_rewrite(command):
    write(model("1") | model("2"))
    os.remove("store/2/saved_model.pb")
    os.symlink("../1/saved_model.pb", "store/2/saved_model.pb")
    os.symlink("2", "store/latest")
    assert command("canonicalize", "-r", "store", "--in-place", "--exclude", "latest")[0] == 0
    assert Path("store/2/saved_model.pb").read_bytes() == rewritten("1")["1/saved_model.pb"]
    assert Path("store/2/fingerprint.pb").read_bytes() == UPDATED


def test_only_show_reads_a_log_in_a_search(command):
    log = {"logs/events.out.tfevents.1.host": event(field(4, PINNED))}
    write(log | {"a.pb": PINNED, "logs.tar.gz": packed(log)})
    assert command("fix", "-r", "store", "--in-place")[0] == 0
    assert command("check", "-r", "store")[0] == 0
    assert "3 models: 3 with devices" in command("show", "-r", "store")[1]
    assert command("check", "store/logs/events.out.tfevents.1.host")[0] == 1


def test_every_skipped_file_is_counted_and_can_be_named(command):
    write({"a.pb": FREE, "b.pb.gz": b"\x1f\x8b", "labels.pbtxt": b"item {}", "README": b""})
    status, out, _ = command("check", "-r", "store")
    assert status == 0
    assert out.endswith("Skipped 3 other files.\n")
    assert list(lines(command("check", "-r", "store", "--json")[1])) == ["store/a.pb"]
    named = lines(command("check", "-r", "store", "--json", "--verbose")[1])
    assert "compressed" in named["store/b.pb.gz"]["skipped"]
    assert "starts with 'item'" in named["store/labels.pbtxt"]["skipped"]
    assert f"{Path('store/README')}: skipped: this does not" in command("check", "-r", "store", "-v")[1]


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("old", ["a/1", "b.pb"]),
        ("old/", ["a/1", "b.pb"]),
        ("a/old", ["a/1", "b.pb", "old/1"]),
        ("/old", ["a/1", "a/old", "b.pb"]),
        ("*.pb", ["a/1", "a/old", "old/1"]),
        ("*/1", ["a/old", "b.pb"]),
        ("/*1", ["a/1", "a/old", "b.pb", "old/1"]),
        ("**1", ["a/old", "b.pb"]),
        ("b.pb/", ["a/1", "a/old", "b.pb", "old/1"]),
        ("variables", ["a/1", "a/old", "b.pb", "old/1"]),
    ],
)
def test_exclude(command, pattern, left):
    store = model("a/1") | model("a/old") | model("old/1") | {"b.pb": LEGACY}
    write(store)
    write({"store.tar.gz": packed(store)}, ".")
    for top in ("store", "store.tar.gz"):
        assert list(lines(command("show", "-r", top, "--json", "--exclude", pattern)[1])) == [
            f"{top}/{name}" for name in left
        ]
    assert command("canonicalize", "-r", "store", "-o", "out", "--exclude", pattern)[0] == 0
    expected = [{name: CANONICAL} if name == "b.pb" else rewritten(name) for name in left]
    assert files("out") == {name: data for each in expected for name, data in each.items()}


@posix_only
def test_link_does_not_lead_to_what_is_excluded(command):
    write(model("old") | {"a.pb": CANONICAL, "b.pb": LEGACY})
    os.symlink("old", "store/latest")
    os.symlink("b.pb", "store/alias.pb")
    assert command("canonicalize", "-r", "store", "--check", "--exclude", "old", "--exclude", "b.pb")[0] == 0


def test_only_devspecs_exact_names_are_its_own(command):
    theirs = {".devspec-cache/x": b"x", ".devspec-0123": b"y", "1/assets/.devspec-notes": b"z"}
    write(model("1") | theirs | {".devspec-0123456789abcdef": b"half", "1/.devspec-7-0123abcd.lock": b""})
    assert command("canonicalize", "-r", "store", "-o", "out")[0] == 0
    assert files("out") == rewritten("1") | theirs
    assert command("canonicalize", "store/1", "-o", "one")[0] == 0
    assert sorted(os.listdir("one")) == ["assets", "fingerprint.pb", "saved_model.pb", "variables"]
    assert command("canonicalize", "-r", "store", "--in-place")[0] == 0
    assert files("store") == rewritten("1") | theirs


def test_cost_of_folders_that_have_lost_their_graphs_is_in_proportion(command):
    def calls_for(count):
        write({f"{number}/variables/variables.index": b"x" for number in range(count)}, f"store{count}")
        calls = []
        sys.setprofile(lambda *event: calls.append(None))
        try:
            assert command("clear", "-r", f"store{count}", "-o", f"out{count}", "-j", 1)[0] == 2
        finally:
            sys.setprofile(None)
        return len(calls)

    calls_for(1)  # which imports what the others need
    assert calls_for(300) < 11 * calls_for(30)


_FOLDERS = ["store", "store/a", "store/a/1", "store/a/assets", "store/b", "store/b/c", "outside", "outside/d"]
_CONTENT = {
    "saved_model.pb": saved_model(LEGACY),
    "frozen.pb": LEGACY,
    "labels.pbtxt": b"item {}",
    "notes.txt": b"notes",
    "keras_metadata.pb": b"",
    "variables/data": b"weights",
    "events.out.tfevents.1": event(field(4, LEGACY)),
    "hub.tar.gz": packed(model("1") | model("1/2") | {"labels.pbtxt": b"item {}"}),
}
_PLACES = st.tuples(st.sampled_from(_FOLDERS), st.sampled_from(list(_CONTENT)))
_LINKS = st.tuples(
    st.sampled_from(_FOLDERS),
    st.sampled_from(["link", "link.pb"]),
    st.sampled_from(_FOLDERS) | _PLACES.map("/".join),
)


@posix_only
@settings(max_examples=150)
@given(st.sets(_PLACES, min_size=3, max_size=16), st.lists(_LINKS, max_size=4))
def test_random_trees(command, places, links):
    with tempfile.TemporaryDirectory() as top, pytest.MonkeyPatch.context() as patch:
        patch.chdir(top)
        for folder in _FOLDERS:
            os.makedirs(folder)
        write({f"{folder}/{name}": _CONTENT[name] for folder, name in places} | {"store/x.pb": LEGACY}, ".")
        for folder, name, target in links:
            if not os.path.lexists(f"{folder}/{name}") and not target.endswith(".gz"):
                os.symlink(os.path.abspath(target), f"{folder}/{name}")
        try:
            results = graph.map_models(lambda model: model.files, "store")
        except graph.StoreError as error:
            results = error.results

        paths = [result.path for result in results]
        assert len(set(paths)) == len(paths)
        own_files = [file for result in results for file in result.value or () if file != result.path]
        for file in map(str, Path("store").rglob("*")):
            if os.path.isfile(file) and not os.path.islink(file):
                as_archive = any(path.startswith(f"{file}/") for path in paths)
                assert (paths + own_files).count(file) + as_archive == 1, file

        models = [result.path for result in results if not result.skipped]
        assert len({os.path.realpath(path).removesuffix("/saved_model.pb") for path in models}) == len(models)
        assert graph.find("store") == models
        for verb in (
            ["check"],
            ["canonicalize", "--check"],
            ["fix", "--diff"],
            ["clear", "-o", "out"],
            ["clear", "--in-place"],
        ):
            met = lines(command(*verb, "-r", "store", "--json")[1])
            extra = met.keys() - models
            assert all("this link leads to a folder outside" in met[path]["error"] for path in extra)
            assert met.keys() >= set(models)


@posix_only
def test_links_to_files_do_not_get_round_a_link_to_a_folder(command):
    write(model("1") | {"ok.pb": CANONICAL})
    write(model("2") | {"a.pb": LEGACY}, "outside")
    os.remove("outside/2/saved_model.pb")
    os.symlink("../../store/1/saved_model.pb", "outside/2/saved_model.pb")
    os.symlink("../outside", "store/shared")
    os.symlink("shared/a.pb", "store/current.pb")
    before = files("outside")
    assert command("canonicalize", "-r", "store", "-o", "out")[0] == 2
    assert "current.pb" not in files("out")
    status, out, _ = command("canonicalize", "-r", "store", "--in-place", "--json")
    assert status == 2
    assert [path for path, line in lines(out).items() if "error" in line] == [
        "store/shared/2",
        "store/shared/a.pb",
    ]
    with pytest.raises(graph.StoreError, match="behind the link"):
        graph.map_models(
            lambda it, to: graph.rewrite(str(it), to, graph.canonical), "store", destination="store"
        )
    assert files("outside") == before


def test_archive_with_an_excluded_model_is_not_copied(command):
    write({"a.pb": LEGACY, "hub.tar.gz": packed(model("secret"))})
    status, _, err = command("canonicalize", "-r", "store", "-o", "out", "--exclude", "secret")
    assert status == 2
    assert "Exclude the archive too" in err
    assert files("out") == {"a.pb": CANONICAL}
