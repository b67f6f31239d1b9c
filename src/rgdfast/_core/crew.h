/* Sharing out steps that last microseconds, far too short to wake a thread for.
 *
 * The leader posts a step's parts and takes them from the front; helpers take them from the back, so
 * that two threads keep to their own halves of the data. No helper has to turn up. They spin between
 * steps, but only until the leader dismisses them. */
#ifndef RGDFAST_CREW_H
#define RGDFAST_CREW_H

#include <sched.h>
#include <stdint.h>

enum { NO_PART = -1, SPINS_BEFORE_YIELDING = 2000 };

typedef struct {
    uint64_t untaken; /* the parts from its low half up to its high half */
    int unfinished, is_dismissed;
} Crew;

/* What the parts need has to be written first, and must not change until `crew_wait` returns. */
static inline void crew_post(Crew *crew, int parts)
{
    __atomic_store_n(&crew->unfinished, parts, __ATOMIC_RELAXED);
    __atomic_store_n(&crew->untaken, (uint64_t)parts << 32, __ATOMIC_RELEASE);
}

static inline int crew_take(Crew *crew, int is_leader)
{
    uint64_t seen = __atomic_load_n(&crew->untaken, __ATOMIC_RELAXED);
    while ((uint32_t)seen < seen >> 32) {
        const uint64_t left = is_leader ? seen + 1 : seen - ((uint64_t)1 << 32);
        if (__atomic_compare_exchange_n(&crew->untaken, &seen, left, 1, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            return is_leader ? (uint32_t)seen : left >> 32;
    }
    return NO_PART;
}

static inline void crew_finish(Crew *crew) { __atomic_fetch_sub(&crew->unfinished, 1, __ATOMIC_RELEASE); }

static inline void crew_pause(int *spins)
{
    if (*spins < SPINS_BEFORE_YIELDING)
        ++*spins;
    else
        sched_yield();
}

static inline void crew_wait(Crew *crew)
{
    for (int spins = 0; __atomic_load_n(&crew->unfinished, __ATOMIC_ACQUIRE);)
        crew_pause(&spins);
}

/* A helper's next part, or NO_PART once it is dismissed. */
static inline int crew_await_part(Crew *crew)
{
    for (int spins = 0; !__atomic_load_n(&crew->is_dismissed, __ATOMIC_RELAXED); crew_pause(&spins)) {
        const int part = crew_take(crew, 0);
        if (part != NO_PART)
            return part;
    }
    return NO_PART;
}

static inline void crew_dismiss(Crew *crew) { __atomic_store_n(&crew->is_dismissed, 1, __ATOMIC_RELAXED); }

#endif
