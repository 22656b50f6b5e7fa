"""Explains what went wrong in a trial, which is one simulated load of a model.

All the wording of problems, notes and reasons for edits is in this package. The modules `names`, `causes` and
`harms` make `Diagnostic` objects, and the `fix` package then adds the edits that mend them.
"""
