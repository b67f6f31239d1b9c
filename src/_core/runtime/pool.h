/* Threads for steps that last microseconds, far too short to go through Python.
 *
 * The caller posts a step's parts and takes them from the front; helpers take them from the back, so
 * that two threads keep to their own halves of the data. No helper has to turn up. After its last
 * part a helper watches for the next step for a moment, and then sleeps. Only base.pyx includes this. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <time.h>

typedef void (*PartFunction)(void *argument, int index);

enum { MOST_PARTS = 65535, NO_PART = -1, SPINS_BEFORE_YIELDING = 1000 };
static const double WATCH_SECONDS = 3e-4; /* several times what waking a thread takes */

/* One word, so that a helper claims a part of the very step that has room for it. */
typedef struct {
    _Alignas(8) uint16_t front;
    uint16_t back, helpers, unused;
} Untaken;

static struct {
    _Alignas(64) Untaken untaken;
    PartFunction part;
    void *argument;
    _Alignas(64) int unfinished;
    _Alignas(64) int is_busy, started, sleepers;
    pthread_mutex_t lock;
    pthread_cond_t posted;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .posted = PTHREAD_COND_INITIALIZER};

/* The caller has rank 0, and helpers count from 1. */
static int has_part_for(int rank, Untaken *seen)
{
    __atomic_load(&pool.untaken, seen, __ATOMIC_SEQ_CST);
    return seen->front < seen->back && rank <= seen->helpers;
}

static int take_part(int rank)
{
    for (Untaken seen; has_part_for(rank, &seen);) {
        Untaken left = seen;
        const int index = rank ? --left.back : left.front++;
        if (__atomic_compare_exchange(&pool.untaken, &seen, &left, 1, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            return index;
    }
    return NO_PART;
}

static void do_parts(int rank)
{
    for (int index; (index = take_part(rank)) != NO_PART;) {
        pool.part(pool.argument, index);
        __atomic_fetch_sub(&pool.unfinished, 1, __ATOMIC_RELEASE);
    }
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

/* Whether a part turns up soon. Any other thread that wants this core gets it meanwhile. */
static int watch_for_part(int rank)
{
    Untaken seen;
    for (const double end = seconds_now() + WATCH_SECONDS; seconds_now() < end; sched_yield())
        for (int spins = 0; spins < SPINS_BEFORE_YIELDING; spins++)
            if (has_part_for(rank, &seen))
                return 1;
    return 0;
}

static void sleep_until_posted(int rank)
{
    Untaken seen;
    pthread_mutex_lock(&pool.lock);
    __atomic_fetch_add(&pool.sleepers, 1, __ATOMIC_SEQ_CST);
    /* One that wakes too late for a short step stays up for the next, unless it is not wanted. */
    while (!has_part_for(rank, &seen)) {
        pthread_cond_wait(&pool.posted, &pool.lock);
        if (!has_part_for(rank, &seen) && rank <= seen.helpers)
            break;
    }
    __atomic_fetch_sub(&pool.sleepers, 1, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&pool.lock);
}

static void *help(void *number)
{
    for (const int rank = (intptr_t)number;; do_parts(rank))
        if (!watch_for_part(rank))
            sleep_until_posted(rank);
    return NULL;
}

/* On a busy machine, yielding costs a whole time slice. It is for a helper that has lost its own. */
static void wait_for_helpers(void)
{
    const double end = seconds_now() + WATCH_SECONDS;
    while (__atomic_load_n(&pool.unfinished, __ATOMIC_ACQUIRE))
        if (seconds_now() > end)
            sched_yield();
}

/* Signals go to the program's own threads. If no thread can start, the caller does all the parts. */
static void start_helpers(int count)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    while (pool.started < count && !pthread_create(&thread, NULL, help, (void *)(intptr_t)(pool.started + 1))) {
        pthread_detach(thread);
        pool.started++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* A forked child has none of the threads, and one of them may have held the lock. */
static void forget_helpers(void)
{
    pool.untaken = (Untaken){0};
    pool.is_busy = pool.started = pool.sleepers = 0;
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.posted, NULL);
}

static void pool_prepare_for_fork(void) { pthread_atfork(NULL, NULL, forget_helpers); }

/* For estimating a larger machine: while `is_on`, the caller does every part, and `saved` adds up the
 * seconds that the threads which it asked for would have taken off. */
static struct {
    int is_on;
    double saved;
} rehearsal;

/* Calls part(argument, i) for each i below `parts`. While the pool serves another caller, this one
 * works alone. */
static void pool_run(PartFunction part, void *argument, int parts, int threads)
{
    const int helpers = (threads < parts ? threads : parts) - 1;
    if (helpers < 1 || parts > MOST_PARTS || rehearsal.is_on ||
        __atomic_exchange_n(&pool.is_busy, 1, __ATOMIC_ACQUIRE)) {
        const double start = rehearsal.is_on ? seconds_now() : 0;
        for (int index = 0; index < parts; index++)
            part(argument, index);
        if (start && helpers > 0)
            rehearsal.saved += (seconds_now() - start) * (parts - (parts + helpers) / (helpers + 1)) / parts;
        return;
    }
    if (pool.started < helpers)
        start_helpers(helpers);
    pool.part = part, pool.argument = argument, pool.unfinished = parts;
    Untaken all = {0, parts, helpers, 0};
    __atomic_store(&pool.untaken, &all, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&pool.sleepers, __ATOMIC_SEQ_CST) > pool.started - helpers) {
        pthread_mutex_lock(&pool.lock);
        pthread_mutex_unlock(&pool.lock); /* whoever is falling asleep now waits, or has seen the parts */
        pthread_cond_broadcast(&pool.posted);
    }
    do_parts(0);
    wait_for_helpers();
    __atomic_store_n(&pool.is_busy, 0, __ATOMIC_RELEASE);
}
