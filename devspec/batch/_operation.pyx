"""What a batch call does to one row, whatever holds the rows."""

cimport cython
from cpython.unicode cimport PyUnicode_FromObject

from devspec._parse cimport (
    DeviceSpec, Fields, as_spec, has_plain_capitals, in_capitals, merged, overlay, parse, scan_plain,
)
from devspec._span cimport Span, is_ascii

from devspec._errors import DeviceSpecError, at_row, shorten


class _NotText(bytes):
    """A row of a column that is not UTF-8. It is a bad name, where plain bytes are of the wrong type."""


def decode_row(bytes text not None):
    try:
        return text.decode()
    except UnicodeDecodeError:
        return _NotText(text)


@cython.final
cdef class Operation:
    """Parses a row and merges it between two fixed devices, either of which may be None.

    With `capitals`, a row whose type is not in capitals is bad.
    """

    def __cinit__(self, errors, outer=None, inner=None, capitals=False):
        if errors not in ("raise", "keep", "null"):
            raise ValueError(f"errors must be 'raise', 'keep' or 'null', not {errors!r}")
        self.raises, self.keeps = errors == "raise", errors == "keep"
        self.capitals = capitals
        self.outer = None if outer is None else as_spec(outer)
        self.inner = None if inner is None else as_spec(inner)

    def lenient(self, errors):
        """This operation, but with `errors` if it raises: for values that may turn out to be in no row."""
        return Operation(errors, self.outer, self.inner, self.capitals) if self.raises else self

    def require_utf8(self):
        """Raise if a result could have a lone surrogate, which a str can hold and a column cannot."""
        for spec in (self.outer, self.inner):
            if spec is not None:
                spec.to_string().encode()

    def check(self, device, Py_ssize_t row):
        """Raise what this row would."""
        self.apply(device, row)

    cdef DeviceSpec apply(self, object device, Py_ssize_t row):
        """The row's result, or None for a bad name that is not to raise."""
        cdef DeviceSpec spec
        try:
            if isinstance(device, str) or device is None:
                spec = parse("" if device is None else PyUnicode_FromObject(device), self.raises)
            elif type(device) is _NotText:
                raise DeviceSpecError(f"{shorten(device)} is not valid UTF-8.", bytes(device))
            else:
                spec = as_spec(device)
            if spec is not None and self.capitals:
                in_capitals(spec, device)
        except (DeviceSpecError, TypeError) as error:
            if self.raises or isinstance(error, TypeError):
                at_row(error, row)
                raise
            return None
        if spec is not None and self.outer is not None:
            spec = merged(self.outer, spec)
        if spec is not None and self.inner is not None:
            spec = merged(spec, self.inner)
        return spec

    cdef bint apply_plain(self, Span text, Fields* fields) noexcept nogil:
        """The same for an ordinary valid name, without the GIL. False means that it takes `apply`."""
        cdef Fields row
        if not (is_ascii(text) and scan_plain(text, fields)):
            return False
        if self.capitals and not has_plain_capitals(fields):
            return False
        if self.outer is not None:
            row, fields[0] = fields[0], self.outer.fields
            overlay(fields, &row)
        if self.inner is not None:
            overlay(fields, &self.inner.fields)
        return True
