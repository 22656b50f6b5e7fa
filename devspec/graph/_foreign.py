"""Names the files that people mistake for graphs."""

import os

from devspec.graph._errors import GraphError, located

_CHUNKED = "a chunked SavedModel (.cpb), which devspec cannot read"
_CHECKPOINT = (
    "part of a checkpoint, which holds values and no graph. Use the .meta file beside it, if there is one"
)
_SIGNATURES = (
    (0, b"version https://git-lfs", "a Git LFS pointer. Run `git lfs pull` to fetch the real file"),
    (0, b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f", _CHUNKED),
    (0, b"model_checkpoint_path:", _CHECKPOINT),
    (0, b"\x89HDF\r\n\x1a\n", "an HDF5 file, such as a Keras .h5 model, which holds no TensorFlow graph"),
    (0, b"PK\x03\x04", "a zip archive, such as a .keras or PyTorch model. If it holds a graph, unpack it"),
    (0, b"\x1f\x8b", "compressed with gzip. Unpack it first"),
    (0, b"<!DOCTYPE", "an HTML page, as a failed download leaves"),
    (4, b"TFL3", "a TensorFlow Lite model, which has no device names"),
    (-8, b"\x57\xfb\x80\x8b\x24\x75\x47\xdb", _CHECKPOINT),
)
SAMPLE_SIZE = 32


def refuse_foreign_file(path: str | None, head: bytes, tail: bytes) -> None:
    """Raise if the name, or the first or last bytes, show a file to be something else."""
    name = os.path.basename(path or "")
    found = [what for at, mark, what in _SIGNATURES if (tail if at < 0 else head).startswith(mark, at)]
    if name.endswith(".cpb"):
        found.append(_CHUNKED)
    if name.partition(".data-")[2].replace("-of-", "", 1).isdigit():
        found.append(_CHECKPOINT)
    if found:
        raise GraphError(located(path, f"this is {found[0]}."))


def foreign_folder(path: str) -> GraphError:
    """The error for a folder without a saved_model.pb."""
    names = sorted(os.listdir(path))
    if "saved_model.cpb" in names:
        return GraphError(f"{path}: this is {_CHUNKED}.")
    what = "a checkpoint folder" if "checkpoint" in names else "a folder"
    graphs = [
        os.path.join(path, name)
        for name in names
        if name.endswith((".meta", ".pb", ".pbtxt"))
        or "tfevents" in name
        or os.path.isfile(os.path.join(path, name, "saved_model.pb"))
    ]
    advice = f" Try {graphs[-1]}" if graphs else ""
    return GraphError(f"{path}: this is {what} without a saved_model.pb or saved_model.pbtxt.{advice}")
