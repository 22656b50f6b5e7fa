from devspec.graph._wire.walk cimport Field, NodeRun

cdef enum:
    LARGEST_PLAIN_NODE = 4096  # a larger one has weights, which must be stepped over unread


cdef const char* read_plain_nodes(
    const Field* field, const char* at, const char* end, NodeRun* run, int depth
) noexcept nogil
