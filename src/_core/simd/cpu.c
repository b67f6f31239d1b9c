/* Which builds of the kernels this processor can run. */
#include "kernels.h"
#include "system.h"

#define OFFER(name)                                                   \
    do {                                                              \
        extern const Kernels name##_32, name##_64;                    \
        sets[count++] = (InstructionSet){#name, &name##_32, &name##_64}; \
    } while (0)

#ifdef __x86_64__
#include <cpuid.h>

/* We ask CPUID, since __builtin_cpu_supports needs a run-time library that some toolchains leave unset. */
typedef struct {
    unsigned eax, ebx, ecx, edx;
} Leaf;

enum { AVXVNNI = 1 << 4 };                            /* in EAX of leaf 7, subleaf 1 */
enum { YMM_STATE = 0x6, ZMM_STATE = YMM_STATE | 0xe0 }; /* in XCR0 */

/* Zeros, if the processor has no such leaf. */
static Leaf leaf(unsigned number, unsigned subleaf)
{
    Leaf answer = {0};
    __get_cpuid_count(number, subleaf, &answer.eax, &answer.ebx, &answer.ecx, &answer.edx);
    return answer;
}

static int has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* Which registers the system saves when it switches threads. Asking needs OSXSAVE. */
static unsigned saved_registers(void)
{
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#endif

int usable_instruction_sets(InstructionSet sets[8])
{
    int count = 0;
    OFFER(baseline);
#ifdef __x86_64__
    const Leaf extended = leaf(7, 0);
    if (!has_all(leaf(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA) || !has_all(extended.ebx, bit_AVX2) ||
        !has_all(saved_registers(), YMM_STATE))
        return count;
    OFFER(avx2);
#ifdef HAS_AVXVNNI
    if (extended.eax >= 1 && has_all(leaf(7, 1).eax, AVXVNNI))
        OFFER(avxvnni);
#endif
    if (!has_all(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) ||
        !(has_all(saved_registers(), ZMM_STATE) || ENABLES_AVX512_ON_DEMAND))
        return count;
    OFFER(avx512);
    if (has_all(extended.ecx, bit_AVX512VNNI))
        OFFER(avx512vnni);
#elif defined(__aarch64__)
    if (HAS_ARM_DOT_PRODUCT)
        OFFER(dotprod);
#endif
    return count;
}
