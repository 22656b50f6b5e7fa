"""What a session and `tf.saved_model.load` place and run when they load a model and call it.

`session` and `python_loader` each hand graphs to the placer. `execution` then follows the calls that were not
inlined, with `xla` and `collectives`. This layer writes no messages. The next layers take `loading.try_out`,
and the `trial.Trial` that it returns.
"""
