"""Simulates how a session and `tf.saved_model.load` load a model and call it.

The modules `session` and `python_loader` each hand graphs to the placer. `execution` then follows the calls
that were not inlined, while `xla` checks compiled functions and `collectives` checks collective ops.

This package writes no messages. Other packages call `loading.try_out`, and read the `trial.Trial` that it
returns.
"""
