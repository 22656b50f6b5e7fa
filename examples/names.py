"""The README's calls of the library, which `make run` shows."""

import devspec
from devspec import batch

print(devspec.canonical_name("/gpu:0"))
print(devspec.merge("/job:worker/gpu:1", "/task:3"))
print(batch.canonical_names(["/cpu:*", "GPU:1"]))
