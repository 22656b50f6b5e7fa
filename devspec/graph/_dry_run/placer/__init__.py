"""TensorFlow's `Placer` and `ColocationGraph`, on one flat graph.

1. `inlining` builds a `flat` graph, in which functions have taken the place of their calls.
2. `joins` and `inspection` form the `groups` of nodes that must share a device. Each has its `constraints`.
3. `assignment` gives each group a device.

Native code loops over the nodes. The rules are in Python, where each runs once for each distinct name and
form. The loaders take `placer.Placer`, which does these steps, and its result, `placed_graph.PlacedGraph`.
"""
