"""Measures devspec beside its rivals, in one run. `python -m bench --help` has the options."""
