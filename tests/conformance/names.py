"""The inputs of the recorded cases."""

import random

EDGES = [
    None, "", "/", "///", "*", "/:junk:x:y", "/job", "/job:", "/job:*", "/job:a:b", "/JOB:a",
    "/job:a/job:b", "/job:my-job", "/job:0", "/job:a b", "/job:a\0b", "/job:\ud800", "/job:工作", "/task:",
    "/task:*", "/replica:*", "/task: 1", "/task:1\n", "/task:+1", "/task:-1", "/task:-0", "/task:1_0",
    "/task:007", "/task:٣", "/task:²", "/task:0x1", "/task:1.0", "/task:2147483648",
    "/task:9223372036854775807", "/task:9223372036854775808", "/task:" + "9" * 30, "/task:x/task:1",
    "/task:x/bogus", "/task:x/replica:y", "/task:x/cpu:y", "cpu", "GPU", "gpu:0", "CPU:0", "/Gpu:0",
    "/cpu:", "/cpu:*", "/cpu:0:1", "/gpu:-1", "gpu:0,1", " /cpu:0", "/gpu:0 ", "/tpu:0", "/epu",
    "/cuſtom:0", "/ｃpu:0", "/cpu:x/cpu:1", "/cpu:0/cpu:0", "/cpu:0/device:GPU:2", "/device:gpu:0",
    "/device:Gpu:0", "/device:tpu:0", "/device:GPU", "/device:GPU:", "/device::0", "/device::*",
    "/device:*:*", "/device:*:0", "/device:XLA_GPU:0", "/xla_gpu:0", "/sycl:0", "/physical_device:GPU:0",
    "cuda:0", "/job:j/bar:baz", "/device:GPU:0/task:0/replica:0/job:foo",
]  # fmt: skip


class Names:
    """Seeded device strings: `valid` as people write them, `rough` with slips mixed in."""

    JOBS = ("worker", "ps", "localhost", "chief", "tpu_worker", "Train2")
    LEGACY = ("cpu", "gpu", "CPU", "GPU", "tpu")
    TYPES = ("CPU", "GPU", "TPU", "XLA_GPU", "TPU_SYSTEM", "gpu", "cpu")
    SLIPS = (*"/:*_- +0", "", "x", "job:", "device:", "é", "٣", "//")

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng

    def valid(self) -> str:
        rng = self.rng
        index = rng.choice(("0", "0", "1", "7", "12", "*"))
        device = rng.choice(
            (f"{rng.choice(self.LEGACY)}:{index}", f"device:{rng.choice(self.TYPES)}:{index}")
        )
        every = (
            f"job:{rng.choice(self.JOBS)}",
            f"replica:{rng.randrange(2)}",
            f"task:{rng.choice((0, 1, 130))}",
            device,
        )
        parts = [part for part in every if rng.random() < 0.6]
        if rng.random() < 0.2:
            rng.shuffle(parts)
        return "".join("/" + part for part in parts)

    def related(self) -> list[str]:
        """Two names that mostly agree, as the two ends of an edge in a graph do."""
        rng = self.rng
        pools = (("job:ps", "job:worker"), ("replica:0", "replica:1"), ("task:0", "task:2"),
                 ("gpu:0", "device:GPU:1", "cpu:0", "device:CPU:*", "device:*:1"))  # fmt: skip
        first = [rng.choice(pool) for pool in pools]
        second = [
            part if rng.random() < 0.75 else rng.choice(pool) for part, pool in zip(first, pools, strict=True)
        ]
        return ["".join("/" + p for p in parts if rng.random() < 0.8) for parts in (first, second)]

    def local(self) -> str:
        return f"{self.rng.choice(self.TYPES)}:{self.rng.choice(('0', '3', '15', '*', '', '1x'))}"

    def rough(self) -> str:
        text = self.valid() + (self.valid() if self.rng.random() < 0.1 else "")
        for _ in range(self.rng.choice((0, 1, 1, 2))):
            at = self.rng.randrange(len(text) + 1)
            text = text[:at] + self.rng.choice(self.SLIPS) + text[at + self.rng.randrange(3) :]
        return text.removeprefix("/") if self.rng.random() < 0.1 else text


def scope_argument(item, replica_device_setter):
    """What to pass to `device` for a scope as a case records it."""
    if not isinstance(item, dict):
        return item
    if "setter" in item:
        return replica_device_setter(**item["setter"])
    return lambda op: item["returns"]
