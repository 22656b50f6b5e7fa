"""The code that the `fix` and `pin` commands share, for planning and writing changes to a graph's devices.

Both commands use `plan.EditPlan` to edit a copy of the node table, and `plan.write_plans` to save it.
`whole_groups` finds the nodes that must move together.
"""
