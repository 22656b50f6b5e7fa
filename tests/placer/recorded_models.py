"""Reads the models that record_models.py writes. Needs no TensorFlow."""

import base64
import functools
import json
import lzma
import re
from pathlib import Path
from typing import NamedTuple

MODELS = Path(__file__).with_name("models.jsonl.xz")
STRAY_NAMES = MODELS.with_name("stray_names.jsonl.xz")
LOADERS = {"session": "session", "tf2": "python"}


class ModelCase(NamedTuple):
    name: str
    model: bytes
    """A saved_model.pb."""
    devices: list[str]
    soft: bool
    loader: str
    error: str | None
    """Why TensorFlow cannot load the model, or cannot run one of its signatures."""
    placed: dict[str, dict[str, str]]
    """For each step of the loader and each signature, the device of each inlined node."""

    @property
    def options(self):
        return {"devices": self.devices, "soft": self.soft, "loader": self.loader}

    def __str__(self):
        return f"model {self.name} with {self.options}: {self.error or 'it runs'}"


@functools.cache
def model_cases(path=MODELS):
    return [
        case
        for line in lzma.decompress(path.read_bytes()).splitlines()
        for case in cases_of(json.loads(line))
    ]


def cases_of(record):
    model = base64.b64decode(record["model"])
    for case in record["cases"]:
        if case["route"] in LOADERS:
            devices, loader = case["devices"], LOADERS[case["route"]]
            placed = {
                step: {_plain_name(name): devices[at] for name, at in nodes.items()}
                for step, nodes in (case.get("placed") or {}).items()
            }
            yield ModelCase(record["name"], model, devices, case["soft"], loader, case.get("error"), placed)


def _plain_name(name):
    """TensorFlow numbers the branches that it inlines. The oracle puts `>` after a call that it does not."""
    return re.sub(r"/_\d+(?=/)", "", name).replace(">", "/")
