"""The facts about a graph that depend neither on the available devices nor on those that its nodes ask for.

These facts are each node's op and kernels, the order in which TensorFlow creates the nodes, how it handles
each function call, and the parts that a loader can run. `structure.Structure` gathers them for the placer and
the later stages.
"""
