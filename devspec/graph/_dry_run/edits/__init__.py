"""What `fix` and `pin` share: the plan of edits to one graph, and what must move together.

They take `plan.EditPlan`, which edits a copy of the node table, and `plan.write_plans`, which saves it.
"""
