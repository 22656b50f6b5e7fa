"""How `fix` chooses its edits: `nearest` for a name at fault, and `groups` for nodes that failed together.

`repair` repeats both until the model passes. The verdict takes only `repair.Repairer` and its result.
"""
