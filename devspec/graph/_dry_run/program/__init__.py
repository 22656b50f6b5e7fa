"""The facts about a graph that depend neither on the target nor on the devices that its nodes ask for.

They are each node's op and kernels, the order in which TensorFlow creates the nodes, the functions and how
each call is handled, and what a loader can run. `structure.Structure` gathers them for the later stages.
"""
