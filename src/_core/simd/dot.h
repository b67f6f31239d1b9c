/* The integer dot product of each instruction set.
 *
 * dot(kind, sum, a, b) adds, in each 32-bit lane, the products of the integers packed in a and in b.
 *
 *   ROWS_PER_WORD  how many integers share a lane
 *   DOT_BIAS       what is added to each of b's bytes, where the instruction wants them unsigned
 *   IN_HALVES      whether a lane holds two 16-bit sums, which wrap, until `widened` adds them
 *   LARGEST_BYTE   the range that BYTES are rounded to
 *   SPEEDUP        of a Gram matrix over float32, roughly
 *   COARSENESS     the error that BYTES leave in a Gram matrix, over that of SHORTS */

typedef VECTOR(uint8_t, VECTOR_BYTES) bytes;
typedef VECTOR(uint16_t, VECTOR_BYTES / 2) halves;
typedef VECTOR(long long, VECTOR_BYTES / 8) x86_words; /* as x86's intrinsics take integers */

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
#define ROWS_PER_WORD(kind) ((kind) == SHORTS ? 2 : 4)
#define DOT_BIAS(kind) ((kind) == BYTES || (kind) == INTEGERS ? 128 : 0)
#define SPEEDUP(kind) ((kind) == SHORTS ? 2 : 4)
#ifdef __AVX512VNNI__
#define ENCODING ""
#else
#define ENCODING "%{vex%} " /* or the assembler chooses AVX-512's, for the same mnemonic */
#endif
INLINE vec dot(const Arithmetic kind, vec sum, vec a, vec b)
{
    /* With the intrinsics, GCC copies every accumulator on every step. */
    if (kind == SHORTS)
        __asm__(ENCODING "vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(b), "v"(a));
    else
        __asm__(ENCODING "vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(b), "v"(a));
    return sum;
}
#elif defined(__x86_64__)
#define DOT_TAKES_A_REGISTER 1 /* for the products, until they are added */
#ifdef __AVX2__
/* vpmaddubsw adds two products, and saturates beyond 2^15 - 1. Here they reach 2 * 90 * 180. */
#define IN_HALVES(kind) ((kind) == BYTES)
#define LARGEST_BYTE 90
#define COARSENESS 95
#define SPEEDUP(kind) ((kind) == BYTES ? 3 : 1.5)
#else
#define SPEEDUP(kind) 0.5
#endif
#define ROWS_PER_WORD(kind) (IN_HALVES(kind) ? 4 : 2)
#define DOT_BIAS(kind) (IN_HALVES(kind) ? LARGEST_BYTE : 0)
INLINE vec dot(const Arithmetic kind, vec sum, vec a, vec b)
{
#ifdef __AVX2__ /* with the intrinsics, GCC puts off the additions, and spills the products */
    if (IN_HALVES(kind))
        __asm__("vpaddw %1, %0, %0" : "+v"(sum) : "v"(X86(maddubs_epi16)((x86_words)b, (x86_words)a)));
    else
        __asm__("vpaddd %1, %0, %0" : "+v"(sum) : "v"(X86(madd_epi16)((x86_words)a, (x86_words)b)));
#else
    __asm__("paddd %1, %0" : "+x"(sum) : "x"(X86(madd_epi16)((x86_words)a, (x86_words)b)));
#endif
    return sum;
}
#elif defined(__ARM_FEATURE_DOTPROD)
#include <arm_neon.h>
#define ROWS_PER_WORD(kind) ((kind) == SHORTS ? 1 : 4)
#define DOT_BIAS(kind) 0
#define SPEEDUP(kind) ((kind) == SHORTS ? 0.5 : 3)
INLINE vec dot(const Arithmetic kind, vec sum, vec a, vec b)
{
    if (kind == SHORTS)
        return (vec)((mask)sum + (mask)a * (mask)b);
    return (vec)vdotq_s32((int32x4_t)sum, (int8x16_t)a, (int8x16_t)b);
}
#else
#define ROWS_PER_WORD(kind) 1
#define DOT_BIAS(kind) 0
#define SPEEDUP(kind) 0.5
INLINE vec dot(const Arithmetic kind, vec sum, vec a, vec b)
{
    return (vec)((mask)sum + (mask)a * (mask)b);
}
#endif

#ifndef DOT_TAKES_A_REGISTER
#define DOT_TAKES_A_REGISTER 0
#endif

#ifdef IN_HALVES
INLINE vec widened(vec sum) { return (vec)X86(madd_epi16)((x86_words)sum, X86(set1_epi16)(1)); }
#else
#define IN_HALVES(kind) 0
#define LARGEST_BYTE 127
#define COARSENESS (ROWS_PER_WORD(SHORTS) == 1 ? 85 : 60) /* SHORTS are finer with a word each */
INLINE vec widened(vec sum) { return sum; }
#endif
