"""Chooses the edits of `pin`: `choice` finds the user's nodes, and `pinning` moves them with their groups.

The public `pin` function uses `choice.Choice` and `pinning.Pinner`.
"""
