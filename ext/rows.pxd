# Types for row loops that the C compiler vectorises: AVX2 on x86-64 and NEON on aarch64, from one source.
# A function that returns `hot` (a void) is compiled once per instruction set, and the loader picks one.
# A module whose loops are long enough for AVX-512 too begins with `# distutils: define_macros=PG_LONG_ROWS`.
# `in*` and `out*` are restrict pointers: an `out` row must not overlap any other row of the call.
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && defined(PG_LONG_ROWS) && __GNUC__ >= 12
    #define PG_HOT __attribute__((target_clones("arch=x86-64-v4", "avx2", "default")))
    #elif defined(__x86_64__) && defined(__GLIBC__)
    #define PG_HOT __attribute__((target_clones("avx2", "default")))
    #else
    #define PG_HOT __attribute__((noinline))
    #endif
    """
    ctypedef void hot "PG_HOT void"
    ctypedef const uint8_t* in_u8 "const uint8_t* __restrict"
    ctypedef const uint16_t* in_u16 "const uint16_t* __restrict"
    ctypedef const int16_t* in_i16 "const int16_t* __restrict"
    ctypedef const int32_t* in_i32 "const int32_t* __restrict"
    ctypedef const uint32_t* in_u32 "const uint32_t* __restrict"
    ctypedef uint8_t* out_u8 "uint8_t* __restrict"
    ctypedef uint16_t* out_u16 "uint16_t* __restrict"
    ctypedef int16_t* out_i16 "int16_t* __restrict"
    ctypedef int32_t* out_i32 "int32_t* __restrict"
    ctypedef uint32_t* out_u32 "uint32_t* __restrict"
    ctypedef int64_t* out_i64 "int64_t* __restrict"
