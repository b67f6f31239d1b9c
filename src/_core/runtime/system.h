/* All that the core asks of the operating system: threads, locks, the clock, and the processor's features. */
#pragma once

typedef void (*ThreadFunction)(void *argument);
typedef void (*ForkHandler)(void);

/* A new thread's stack is 512 kB on macOS unless more is asked for. This is Linux's usual size. */
enum { STACK_BYTES = 8 << 20 };

#ifdef _WIN32

#include <stddef.h>

/* From kernel32. windows.h would bring thousands of other names, some of which are ours. */
typedef struct { void *state; } Lock;
typedef struct { void *state; } Condition;
#define FRESH_LOCK {0}
#define FRESH_CONDITION {0}
enum { FOR_EVER = -1, ONLY_RESERVE_THE_STACK = 0x10000 };

void AcquireSRWLockExclusive(Lock *), ReleaseSRWLockExclusive(Lock *);
int SleepConditionVariableSRW(Condition *, Lock *, unsigned milliseconds, unsigned flags);
void WakeConditionVariable(Condition *), WakeAllConditionVariable(Condition *);
int SwitchToThread(void);
void Sleep(unsigned milliseconds);
int QueryPerformanceCounter(long long *), QueryPerformanceFrequency(long long *);
void *CreateThread(void *security, size_t stack, ThreadFunction, void *argument, unsigned flags, unsigned *id);
int CloseHandle(void *);

static inline void take_lock(Lock *lock) { AcquireSRWLockExclusive(lock); }
static inline void drop_lock(Lock *lock) { ReleaseSRWLockExclusive(lock); }
static inline void wait_on(Condition *event, Lock *lock) { SleepConditionVariableSRW(event, lock, FOR_EVER, 0); }
static inline void wake_one(Condition *event) { WakeConditionVariable(event); }
static inline void wake_all(Condition *event) { WakeAllConditionVariable(event); }
static inline void yield_processor(void) { SwitchToThread(); }
static inline void pause_briefly(void) { Sleep(1); }
static inline void around_fork(ForkHandler before, ForkHandler in_parent, ForkHandler in_child) {}

static inline double seconds_now(void)
{
    long long ticks, in_a_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&in_a_second);
    return (double)ticks / in_a_second;
}

/* Says whether it started. `run` never returns. */
static inline int start_thread(ThreadFunction run, void *argument)
{
    void *thread = CreateThread(NULL, STACK_BYTES, run, argument, ONLY_RESERVE_THE_STACK, NULL);
    if (thread)
        CloseHandle(thread);
    return thread != NULL;
}

#else

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

typedef pthread_mutex_t Lock;
typedef pthread_cond_t Condition;
#define FRESH_LOCK PTHREAD_MUTEX_INITIALIZER
#define FRESH_CONDITION PTHREAD_COND_INITIALIZER

static inline void take_lock(Lock *lock) { pthread_mutex_lock(lock); }
static inline void drop_lock(Lock *lock) { pthread_mutex_unlock(lock); }
static inline void wait_on(Condition *event, Lock *lock) { pthread_cond_wait(event, lock); }
static inline void wake_one(Condition *event) { pthread_cond_signal(event); }
static inline void wake_all(Condition *event) { pthread_cond_broadcast(event); }
static inline void yield_processor(void) { sched_yield(); }
static inline void pause_briefly(void) { nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL); }

static inline void around_fork(ForkHandler before, ForkHandler in_parent, ForkHandler in_child)
{
    pthread_atfork(before, in_parent, in_child);
}

static inline double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

/* Says whether it started. `run` never returns, and takes no signals: they go to the program's own threads. */
static inline int start_thread(ThreadFunction run, void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    const int error = pthread_create(&thread, &attributes, (void *(*)(void *))(void *)run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return !error;
}

#endif

/* An Arm processor tells only the system what it has. macOS turns AVX-512's registers on at their first use,
 * so until then an x86 processor says that they are off. */
#if defined(__APPLE__)
#include <sys/sysctl.h>

static inline int system_has(const char *feature)
{
    int answer = 0;
    size_t size = sizeof answer;
    return !sysctlbyname(feature, &answer, &size, NULL, 0) && answer;
}
#define HAS_ARM_DOT_PRODUCT 1 /* all of Apple's have it */
#define ENABLES_AVX512_ON_DEMAND system_has("hw.optional.avx512f")
#elif defined(__linux__) && defined(__aarch64__)
#include <sys/auxv.h>
#define HAS_ARM_DOT_PRODUCT (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
#else
#define HAS_ARM_DOT_PRODUCT 0
#define ENABLES_AVX512_ON_DEMAND 0
#endif
