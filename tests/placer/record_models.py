"""Record what TensorFlow's loaders do with random TF2 models.

Needs g++ and the `tensorflow` wheel, which has the GPU kernels, but no GPU. Run it with `make record`, or as
`python -m tests.placer.record_models [OUT_FILE] [--seed N] [--count N] [--no-gpus]`.

Each line is a JSON object, with a model's `name`, its `program`, its saved_model.pb in base64 as `model`, and
its `cases`. A case has `devices`, `soft`, and as its `route` either "session" or "tf2", which is Python's
loader. It has the start of an `error`, or else `placed`: for each step, each node's position in `devices`.
"""

import argparse
import base64
import json
import lzma
import random
import re
import tempfile
from pathlib import Path

from testkit import inputs, model_oracle
from tests.placer.programs import TARGETS, Program
from tests.placer.recorded_models import LOADERS, MODELS


def record(name, targets):
    rng = random.Random(name)
    program = Program(rng, rng.choice(targets))
    with tempfile.TemporaryDirectory() as folder:
        model = program.export(inputs.tensorflow(), Path(folder))
    chosen = list(dict.fromkeys([program.home, "cpu", *rng.sample(targets, 3)]))[:3]
    cases = [
        case(model, TARGETS[it], route, soft) for it in chosen for route in LOADERS for soft in (False, True)
    ]
    return {
        "name": name,
        "program": program.source,
        "model": base64.b64encode(model).decode(),
        "cases": cases,
    }


def case(model, devices, route, soft):
    answer = model_oracle.load(model, devices, LOADERS[route], soft)
    question = {"devices": devices, "route": route, "soft": soft}
    if answer.error:
        return question | {"error": re.sub(r'File "[^"]*"', "File", answer.error)[:200]}
    placed = {
        step: {name: devices.index(device) for name, device in nodes.items()}
        for step, nodes in answer.placed.items()
    }
    return question | {"placed": placed}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path, nargs="?", default=MODELS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--no-gpus", action="store_true", help="for `tensorflow-cpu`")
    args = parser.parse_args()
    targets = [name for name, devices in TARGETS.items() if not args.no_gpus or "GPU" not in "".join(devices)]
    with lzma.open(args.out, "wt") as lines:
        for number in range(args.count):
            print(json.dumps(record(f"{args.seed}/{number}", targets)), file=lines)


if __name__ == "__main__":
    main()
