/* The thin layer over each instruction set: vector types, and what is done to them. */
#include <math.h>
#include <string.h>

#include "kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define REGISTERS 32
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define REGISTERS 16
#define X86(name) _mm256_##name
#elif defined(__aarch64__)
#define VECTOR_BYTES 16
#define REGISTERS 32
#else
#define VECTOR_BYTES 16
#define REGISTERS 16
#define X86(name) _mm_##name
#endif

#if BITS == 32
typedef float real;
typedef int32_t real_bits;
typedef uint32_t unsigned_bits;
#define REAL_DTYPE F32
#else
typedef double real;
typedef int64_t real_bits;
typedef uint64_t unsigned_bits;
#define REAL_DTYPE F64
#endif

#if VECTOR_BYTES * 8 / BITS == 16 /* a literal, so that it can be pasted into names */
#define LANES 16
#elif VECTOR_BYTES * 8 / BITS == 8
#define LANES 8
#elif VECTOR_BYTES * 8 / BITS == 4
#define LANES 4
#else
#define LANES 2
#endif
#define WORD_LANES (VECTOR_BYTES / 4)
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define VECTOR(type, count) type __attribute__((vector_size(sizeof(type) * (count)), aligned(1), may_alias))

typedef VECTOR(real, LANES) vec;
typedef VECTOR(real_bits, LANES) mask;

#define AT(pointer) (*(vec *)(pointer))

INLINE Index smaller(Index a, Index b) { return a < b ? a : b; }
INLINE vec splat(real x) { return x - (vec){0}; }
INLINE vec choose(mask m, vec a, vec b) { return (vec)((m & (mask)a) | (~m & (mask)b)); }
INLINE vec magnitude(vec x) { return (vec)((mask)x & ~(mask)splat(-0.0)); }

/* Whether x is a missing value's code, which is a number, to within its `code_slack`. */
INLINE mask are_code(vec x, real code, real slack) { return (x == code) | (magnitude(x - code) <= slack); }
INLINE int is_code(real x, real code, real slack) { return (x == code) | ((x - code <= slack) & (code - x <= slack)); }

/* b, if either is NaN. */
INLINE vec larger(vec a, vec b)
{
#if defined(__x86_64__) && BITS == 32
    return X86(max_ps)(a, b);
#elif defined(__x86_64__)
    return X86(max_pd)(a, b);
#else
    return choose(a > b, a, b);
#endif
}

INLINE vec multiply_add(vec sum, vec a, vec b)
{
#if VECTOR_BYTES == 32 /* in an unrolled loop, GCC would pass the sums from register to register */
#if BITS == 32
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#else
    __asm__("vfmadd231pd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#endif
    return sum;
#else
    return sum + a * b;
#endif
}

/* x's bits less a constant, wrapping, since what NaN rounds to can be anything. */
INLINE mask difference(vec x, unsigned_bits constant)
{
    typedef VECTOR(unsigned_bits, LANES) bits;
    return (mask)((bits)x - constant);
}

INLINE real lane_sum(vec x)
{
    UNROLLED for (int half = LANES / 2; half; half /= 2)
        UNROLLED for (int lane = 0; lane < half; lane++) x[lane] += x[lane + half];
    return x[0];
}

INLINE mask lanes_below(Index first, Index bound)
{
    mask lanes;
    UNROLLED for (int lane = 0; lane < LANES; lane++) lanes[lane] = lane;
    return lanes < (real_bits)(bound - first);
}

/* The first `count` lanes from memory, and zeros. */
INLINE vec load_some(const real *source, Index count)
{
    if (count >= LANES)
        return AT(source);
    vec x = {0};
    memcpy(&x, source, count * sizeof(real));
    return x;
}

/* Two vectors' lanes in turn: the first halves, and the second halves. */
#if LANES == 16
#define ZIP(h) h, h + 16, h + 1, h + 17, h + 2, h + 18, h + 3, h + 19, \
               h + 4, h + 20, h + 5, h + 21, h + 6, h + 22, h + 7, h + 23
#elif LANES == 8
#define ZIP(h) h, h + 8, h + 1, h + 9, h + 2, h + 10, h + 3, h + 11
#elif LANES == 4
#define ZIP(h) h, h + 4, h + 1, h + 5
#else
#define ZIP(h) h, h + 2
#endif
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (mask){__VA_ARGS__})
#endif

/* log2(LANES) perfect shuffles transpose a square. */
INLINE void transpose(vec x[LANES])
{
    UNROLLED for (int round = 1; round < LANES; round *= 2) {
        vec zipped[LANES];
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = SHUFFLE(x[i], x[i + LANES / 2], ZIP(0));
            zipped[2 * i + 1] = SHUFFLE(x[i], x[i + LANES / 2], ZIP(LANES / 2));
        }
        UNROLLED for (int i = 0; i < LANES; i++) x[i] = zipped[i];
    }
}
