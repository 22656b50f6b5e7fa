"""Record where TensorFlow's placer puts the nodes of random graphs.

Needs g++ and the `tensorflow` wheel, which has the GPU kernels, but no GPU. Run it with `make record`, or as
`python -m tests.placer.record_cases [OUT_FILE] [--seed N] [--count N]`.

Each line is a JSON object. `graph` is a binary GraphDef in base64, `devices` the target, and `soft` whether
soft placement is on. `placed` gives each node's position in `devices`, in the graph's order. Where TensorFlow
refuses the graph it is null, and `error` has the start of the message. A file named *.xz is compressed.
"""

import argparse
import base64
import json
import lzma
import random
from collections.abc import Iterator
from pathlib import Path

from testkit import oracle
from tests.placer.graphs import random_graph


def task(job: str = "localhost", index: int = 0, cpus: int = 1, gpus: int = 0) -> list[str]:
    local = [*(f"CPU:{at}" for at in range(cpus)), *(f"GPU:{at}" for at in range(gpus))]
    return [f"/job:{job}/replica:0/task:{index}/device:{name}" for name in local]


CPU_TARGETS = [task(), task(cpus=2), task("worker", cpus=2) + task("ps") + task("ps", 1)]
GPU_TARGETS = [
    task(gpus=1),
    task(gpus=2),
    task(cpus=2, gpus=3),
    task("worker", gpus=2) + task("ps"),
    task("worker", 1, gpus=1) + task("worker", gpus=1) + task("ps", gpus=1),
    task("chief") + task("worker", gpus=2),
]


def records(seed: int, count: int, targets: list[list[str]]) -> Iterator[dict]:
    rng = random.Random(seed)
    for _ in range(count):
        devices, soft = rng.choice(targets), rng.random() < 0.5
        graph = random_graph(rng, devices)
        data = graph.SerializeToString(deterministic=True)
        answer = oracle.place(data, devices, soft)
        if answer.stage != "place":
            raise AssertionError(f"TensorFlow cannot import a generated graph: {answer.error}\n{graph}")
        record = {"graph": base64.b64encode(data).decode(), "devices": devices, "soft": soft}
        if answer.devices is None:
            yield record | {"placed": None, "error": " ".join(answer.error.split())[:120]}
        else:
            yield record | {"placed": [devices.index(answer.devices[node.name]) for node in graph.node]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path, nargs="?", default=Path(__file__).with_name("cases.jsonl.xz"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=600)
    args = parser.parse_args()
    found = list(records(args.seed, args.count, CPU_TARGETS + GPU_TARGETS))
    data = "".join(json.dumps(record) + "\n" for record in found).encode()
    args.out.write_bytes(lzma.compress(data) if args.out.suffix == ".xz" else data)
    refused = sum(record["placed"] is None for record in found)
    print(f"{args.out.name}: {len(found)} cases, of which TensorFlow refuses {refused}")


if __name__ == "__main__":
    main()
