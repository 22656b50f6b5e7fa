"""The target for `check`, `place`, `fix` and `pin`.

Few changes to a file's bytes leave a model that can be read. So an input is not a file, but a list of choices
from which a model is built.
"""
