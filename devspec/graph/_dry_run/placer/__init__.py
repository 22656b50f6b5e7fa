"""Simulates TensorFlow's `Placer` and `ColocationGraph` on a graph whose calls have been inlined.

1. `inlining` builds a `flat` graph, in which functions have taken the place of their calls.
2. `joins` and `inspection` form the `groups` of nodes that must share a device. Each has its `constraints`.
3. `assignment` gives each group a device.

Native code loops over the nodes. The rules are in Python, where each runs once for each distinct device name
and op with its attributes. `placer.Placer` runs the three steps, and returns a `placed_graph.PlacedGraph`.
"""
