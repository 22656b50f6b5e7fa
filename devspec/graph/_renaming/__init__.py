"""Applies a rule to the device names of a file, and writes the result.

It knows nothing of the placer. The dry run takes only `writing` from here, to save its own edits.
"""
