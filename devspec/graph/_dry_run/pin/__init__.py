"""How `pin` chooses its edits: `choice` finds the user's nodes, and `pinning` moves them with their groups.

The public function takes `choice.Choice` and `pinning.Pinner`.
"""
