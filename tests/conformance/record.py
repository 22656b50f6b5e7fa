"""Record what TensorFlow answers on generated inputs, one JSON Lines file a topic.

Run it with `make record`, or as `python -m tests.conformance.record OUT_DIR [--seed N] [--scale N]`.
"""

import argparse
import json
import logging
import random
from pathlib import Path

import tensorflow as tf

from tests.conformance.names import EDGES, Names
from tests.support import described


def outcome(text) -> dict:
    try:
        return {"result": described(tf.DeviceSpec.from_string(text))}
    except ValueError as error:
        return {"error": type(error).__name__, "message": str(error)}


def parse_cases(names: Names, n: int):
    for text in dict.fromkeys([*EDGES, *(names.rough() for _ in range(12 * n))]):
        yield {"input": text, **outcome(text)}


def merge_cases(names: Names, n: int):
    def fields() -> list:
        pool = (("a", "ps"), (0, 1), (0, 5), ("cpu", "GPU", "tpu"), (0, 3))
        return [names.rng.choice((None, *values)) for values in pool]

    for _ in range(3 * n):
        outer, inner = fields(), fields()
        merged = tf.DeviceSpec(*outer).make_merged_spec(tf.DeviceSpec(*inner))
        yield {"outer": outer, "inner": inner, "result": described(merged)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=int, default=100)
    args = parser.parse_args()
    tf.get_logger().setLevel(logging.ERROR)
    names, n = Names(random.Random(args.seed)), args.scale
    args.out.mkdir(parents=True, exist_ok=True)
    topics = {
        "parse": parse_cases(names, n),
        "merge": merge_cases(names, n),
    }
    for topic, cases in topics.items():
        lines = [json.dumps(case) + "\n" for case in cases]
        (args.out / f"{topic}.jsonl").write_text("".join(lines))
        print(f"{topic}: {len(lines)} cases from TensorFlow {tf.__version__}")


if __name__ == "__main__":
    main()
