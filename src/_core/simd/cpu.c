/* Which builds of the kernels this processor can run. */
#include "kernels.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#ifdef HAS_AVXVNNI
#include <cpuid.h>

/* Not every compiler that can build for it knows its name in __builtin_cpu_supports. */
static int supports_avxvnni(void)
{
    enum { AVXVNNI = 1 << 4 }; /* in EAX of leaf 7, subleaf 1 */
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & AVXVNNI);
}
#endif

#define OFFER(name)                                                   \
    do {                                                              \
        extern const Kernels name##_32, name##_64;                    \
        sets[count++] = (InstructionSet){#name, &name##_32, &name##_64}; \
    } while (0)

int usable_instruction_sets(InstructionSet sets[8])
{
    int count = 0;
    OFFER(baseline);
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return count;
    OFFER(avx2);
#ifdef HAS_AVXVNNI
    if (supports_avxvnni())
        OFFER(avxvnni);
#endif
    if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512vl"))
        return count;
    OFFER(avx512);
    if (__builtin_cpu_supports("avx512vnni"))
        OFFER(avx512vnni);
#elif defined(__aarch64__) && defined(__linux__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
        OFFER(dotprod);
#elif defined(__aarch64__) && defined(__APPLE__)
    OFFER(dotprod);
#endif
    return count;
}
