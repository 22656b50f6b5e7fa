cimport cython


cdef extern from * nogil:
    """
    #include <stdint.h>
    #include <stdlib.h>
    #ifdef __linux__
    #include <sys/mman.h>
    #endif
    static inline void devspec_advise_huge_pages(void *start, size_t size) {
    #ifdef MADV_HUGEPAGE
        uintptr_t skew = (uintptr_t)start % 4096;
        if (size >= 4 << 20) madvise((char *)start - skew, size + skew, MADV_HUGEPAGE);
    #endif
    }
    static inline void *devspec_allocate_large(size_t size) {
    #ifdef MADV_HUGEPAGE
        const size_t page = 2 << 20;
        void *start;
        size = (size + page - 1) / page * page;
        if (posix_memalign(&start, page, size)) return NULL;
        madvise(start, size, MADV_HUGEPAGE);
        return start;
    #else
        return malloc(size);
    #endif
    }
    #ifdef __GNUC__
    #define devspec_prefetch __builtin_prefetch
    #else
    #define devspec_prefetch(address) ((void)(address))
    #endif
    """
    void prefetch "devspec_prefetch"(const void* address) noexcept
    # Faulting in a large output 4 KiB at a time costs more than writing it. Only a hint, and only on Linux.
    void advise_huge_pages "devspec_advise_huge_pages"(void* start, size_t size) noexcept
    # Like malloc, but aligned so that huge pages can back all of it.
    void* allocate_large "devspec_allocate_large"(size_t size) noexcept


@cython.final
cdef class Buffer:
    cdef char* data
    cdef Py_ssize_t size, capacity

    cdef int reserve(self, Py_ssize_t capacity) except -1 nogil


cdef inline char* extend(Buffer buffer, Py_ssize_t size) except NULL nogil:
    """Add `size` bytes and return their start. It may move the bytes before them."""
    if buffer.size + size > buffer.capacity:
        buffer.reserve(max(buffer.size + size, buffer.capacity * 2))
    buffer.size += size
    return buffer.data + buffer.size - size
