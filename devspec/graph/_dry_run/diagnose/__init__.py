"""Says what is wrong with a trial. All the wording of problems, notes and reasons for edits is here.

The next layers take `diagnostic.Diagnostic`, which `names`, `causes` and `harms` make, and fill in its edits.
"""
