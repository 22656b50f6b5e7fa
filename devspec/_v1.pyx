"""The mutable spec of TensorFlow 1."""

cimport cython

from devspec._fields cimport INDEX, JOB, REPLICA, TASK, TYPE, number_value, text_value, type_value
from devspec._parse cimport (
    DeviceSpec, add_copy_method, field_values, from_text, from_values, merged, snapshot, with_field,
)

cdef DeviceSpec _EMPTY = DeviceSpec()


@cython.no_gc
cdef class DeviceSpecV1(DeviceSpec):
    """DeviceSpecV1(job=None, replica=None, task=None, device_type=None, device_index=None)\n--\n
    A spec whose fields can be set, as `tf.compat.v1.DeviceSpec`.

    >>> spec = DeviceSpecV1(job="ps")
    >>> spec.task = 2
    >>> spec.to_string()
    '/job:ps/task:2'
    """

    # Every change swaps in a whole immutable spec, so no change is ever half done, and no reader's spans
    # are freed under it. The inherited fields are not used.
    cdef DeviceSpec value

    def __cinit__(self):
        self.value = _EMPTY

    def __init__(self, job=None, replica=None, task=None, device_type=None, device_index=None):
        _assign(self, from_values(job, replica, task, device_type, device_index))

    @property
    def job(self):
        """The job's name, or None.

        >>> DeviceSpecV1.from_string("/job:ps").job
        'ps'
        """
        spec = _value_of(self)
        return text_value(spec.fields.of[JOB])

    @job.setter
    def job(self, value):
        _assign(self, with_field(_value_of(self), JOB, value))

    @property
    def replica(self):
        """The replica's number, or None.

        >>> DeviceSpecV1.from_string("/replica:1").replica
        1
        """
        spec = _value_of(self)
        return number_value(spec.fields.of[REPLICA])

    @replica.setter
    def replica(self, value):
        _assign(self, with_field(_value_of(self), REPLICA, value))

    @property
    def task(self):
        """The task's number, or None.

        >>> DeviceSpecV1.from_string("/task:2").task
        2
        """
        spec = _value_of(self)
        return number_value(spec.fields.of[TASK])

    @task.setter
    def task(self, value):
        _assign(self, with_field(_value_of(self), TASK, value))

    @property
    def device_type(self):
        """The type of the device, or None.

        >>> DeviceSpecV1.from_string("/gpu:0").device_type
        'GPU'
        """
        spec = _value_of(self)
        return type_value(spec.fields.of[TYPE])

    @device_type.setter
    def device_type(self, value):
        _assign(self, with_field(_value_of(self), TYPE, value))

    @property
    def device_index(self):
        """The index of the device among those of its type, or None.

        >>> DeviceSpecV1.from_string("/gpu:3").device_index
        3
        """
        spec = _value_of(self)
        return number_value(spec.fields.of[INDEX])

    @device_index.setter
    def device_index(self, value):
        _assign(self, with_field(_value_of(self), INDEX, value))

    @property
    def _value(self):
        """Stored pickles set this attribute."""
        return _value_of(self)

    @_value.setter
    def _value(self, spec):
        _assign(self, snapshot(spec))

    def to_string(self):
        """The canonical name.

        >>> DeviceSpecV1(device_type="cpu").to_string()
        '/device:CPU:*'
        """
        return _value_of(self).name

    def parse_from_string(self, spec):
        """Replace every field with those of a device name, and return this spec.

        >>> DeviceSpecV1(job="ps").parse_from_string("/gpu:0").to_string()
        '/device:GPU:0'
        """
        _set_fields(self, from_text(spec))
        return self

    def merge_from(self, dev):
        """Take over the fields that are set in `dev`.

        >>> spec = DeviceSpecV1(job="ps", task=0)
        >>> spec.merge_from(DeviceSpecV1(task=1))
        >>> spec.to_string()
        '/job:ps/task:1'
        """
        _set_fields(self, merged(_fields_of(self), _fields_of(dev)))

    def __reduce__(self):
        values = field_values(_value_of(self))
        if type(self) is DeviceSpecV1:
            return DeviceSpecV1, values
        return _restore, (type(self), *values), self.__getstate__()


cdef inline DeviceSpec _value_of(DeviceSpecV1 spec):
    with cython.critical_section(spec):
        return spec.value


cdef inline int _assign(DeviceSpecV1 spec, DeviceSpec value) except -1:
    with cython.critical_section(spec):
        spec.value = value
    return 0


cdef inline DeviceSpec _fields_of(object spec):
    return _value_of(<DeviceSpecV1>spec) if type(spec) is DeviceSpecV1 else snapshot(spec)


cdef inline int _set_fields(DeviceSpecV1 spec, DeviceSpec value) except -1:
    """As in TensorFlow, a subclass gets each field through its setter, which it may override."""
    if type(spec) is DeviceSpecV1:
        return _assign(spec, value)
    spec.job, spec.replica, spec.task, spec.device_type, spec.device_index = field_values(value)
    return 0


def _restore(cls, *values):
    """Unpickle a spec without its subclass's `__init__`. Stored pickles name this function."""
    spec = cls.__new__(cls)
    DeviceSpecV1.__init__(spec, *values)
    return spec


def _copy(DeviceSpecV1 spec not None):
    cdef DeviceSpecV1 copy = DeviceSpecV1.__new__(DeviceSpecV1)
    copy.value = _value_of(spec)
    return copy


add_copy_method(DeviceSpecV1, _copy)
