"""Hints to the processor and the kernel about memory."""

cdef extern from * nogil:
    """
    #include <stdint.h>
    #include <stddef.h>
    #ifdef __linux__
    #include <sys/mman.h>
    #endif
    CYTHON_UNUSED static inline void devspec_advise_huge_pages(void *start, size_t size) {
    #ifdef MADV_HUGEPAGE
        uintptr_t skew = (uintptr_t)start % 4096;
        if (size >= 4 << 20) madvise((char *)start - skew, size + skew, MADV_HUGEPAGE);
    #endif
    }
    CYTHON_UNUSED static inline void devspec_populate(void *start, size_t size) {
    #ifdef __linux__
        const int populate_write = 23;  // older headers lack MADV_POPULATE_WRITE, and older kernels refuse it
        uintptr_t skew = (uintptr_t)start % 4096;
        madvise((char *)start - skew, size + skew, populate_write);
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
    # Has the kernel back a range with memory now. It changes no byte, so another thread may write meanwhile.
    void populate "devspec_populate"(void* start, size_t size) noexcept
