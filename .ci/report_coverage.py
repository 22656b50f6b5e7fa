"""`coverage report` in a fixed order: Cython's plug-in knows a .pxd only after a .pyx that uses it."""

import sys

import coverage

measurement = coverage.Coverage()
measurement.load()
files = sorted(measurement.get_data().measured_files(), key=lambda file: (file.endswith(".pxd"), file))
total, least = measurement.report(files), measurement.config.fail_under
if total < least:
    sys.exit(f"Line coverage is {total:.1f}%, under the required {least:g}%.")
