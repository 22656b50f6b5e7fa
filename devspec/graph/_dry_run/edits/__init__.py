"""Holds what `fix` and `pin` share: the plan of edits to one graph, and which nodes must move together.

Both commands use `plan.EditPlan` to edit a copy of the node table, and `plan.write_plans` to save it.
"""
