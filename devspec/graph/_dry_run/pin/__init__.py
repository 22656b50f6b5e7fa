"""Plans the edits for the public `pin` function, which moves the nodes that a user selects to a device.

`choice.Choice` finds the selected nodes. `pinning.Pinner` moves them, together with the nodes that must share
their device.
"""
