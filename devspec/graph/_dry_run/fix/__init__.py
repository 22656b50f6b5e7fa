"""Chooses the edits of `fix`: `nearest` replaces bad device names, and `groups` mends colocation groups.

`repair` repeats both until the model passes. Other code uses only `repair.Repairer` and its result.
"""
