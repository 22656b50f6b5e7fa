"""Says what is wrong with a trial. All the wording of problems, notes and reasons for edits is here.

The modules `names`, `causes` and `harms` make each `diagnostic.Diagnostic`. Later layers add its edits.
"""
