"""What TensorFlow does with a model on a target. Nothing here is worded.

`loaders.try_out` makes a `Trial`. In it, `session` or `python_loader` takes each entry through these steps:

1. `inlining` builds a `flat` graph, in the importer's `order`. `functions` says which calls it expands.
2. `kernels` and `forms` say which device types each node supports.
3. `constraints` and `inspection` join the `groups` that must share a device. Each has its `demands`.
4. `assignment` gives each group a device.
5. `execution` follows the calls that are left, with `xla` and `collectives`.

Native code loops over nodes.
The rules are in Python, where they are worked out once for each distinct name and form.
"""
