"""The ways in which pandas reads a column that has gaps, and hands it on."""

import io

from tests.batch.columns import pd

ERRORS = ["raise", "keep", "null", "suggest", "coerce"]
READ_OPTIONS = [{}, {"dtype_backend": "pyarrow"}, {"dtype_backend": "numpy_nullable"}, {"dtype": "category"}]
VIEWS = {
    "values": lambda column: column.values,
    "unique": lambda column: column.unique(),
    "to_numpy": lambda column: column.to_numpy(),
    "tolist": lambda column: column.tolist(),
    "array": lambda column: column.array,
    "Index": pd.Index,
}


def read_devices(text, options):
    return pd.read_csv(io.StringIO(text), **options)["device"]
