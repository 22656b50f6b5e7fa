"""Predicts what TensorFlow does with a model on a target, and works out the edits that change that.

```
node table -> program -> placed graphs, by loader -> diagnostics, with their edits -> shown, or applied
```

`setting` says how the model is to be run, and `remedy` builds the command that mends it.
The folders follow in the order in which they may import each other:
`program`, `placer`, `loaders`, `diagnose`, `edits`, `fix` and `pin`.
Last comes `verdict`, which turns their findings into the problems and notes that the public functions return.
"""
