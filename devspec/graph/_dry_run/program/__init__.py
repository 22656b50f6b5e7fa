"""What a graph is, whatever the target and whatever devices its nodes ask for.

That is each node's op and kernels, the order in which TensorFlow makes the nodes, the functions and how each
call is handled, and what a loader can run. The next layers take all this as one `structure.Structure`.
"""
