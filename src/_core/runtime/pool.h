/* The one pool of threads, for every step that needs no Python: some last microseconds.
 *
 * A caller posts a step's parts and takes them from the front. Helpers take a seat at the step and
 * take parts from the back, so that two threads keep to their own halves of the data. No helper has to
 * turn up. Several callers may have a step posted at once, and each helper visits them in turn. After
 * its last part a helper watches for the next step for a moment, and then sleeps.
 * Only base.pyx includes this. */
#include <stdint.h>

#include "system.h"

/* No two threads at a step have the same seat. The caller's is 0. */
typedef void (*PartFunction)(void *argument, int index, int seat);

enum {
    MOST_PARTS = 65535, /* in a step */
    MOST_STEPS = 16,    /* at once; a further caller works alone */
    NO_PART = -1,
    SPINS_BEFORE_YIELDING = 500,
};
static const double WATCH_SECONDS = 3e-4; /* several times what waking a thread takes */

/* One word, so that a helper's seat and its first part belong to the same step. */
typedef struct {
    _Alignas(8) uint16_t front;
    uint16_t back, seats, unused;
} Untaken;

typedef struct {
    _Alignas(64) Untaken untaken;
    PartFunction part;
    void *argument;
    int parts, turn;
    _Alignas(64) int unfinished;
    int is_used, caller_sleeps;
} Step;

static struct {
    Step steps[MOST_STEPS];
    _Alignas(64) int steps_ever_used;
    int processors, started;
    _Alignas(64) int wanted; /* helpers, by all the posted steps */
    int sleepers, wakings;   /* a sleeper that is sent a waking no longer counts as one */
    Lock lock;
    Condition posted, finished;
} pool = {.lock = FRESH_LOCK, .posted = FRESH_CONDITION, .finished = FRESH_CONDITION};

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_SEQ_CST)
#define ADD(variable, change) __atomic_add_fetch(&(variable), change, __ATOMIC_SEQ_CST)

/* Spinning would take a processor from a thread that has work. */
static int may_spin(void) { return LOAD(pool.started) - LOAD(pool.sleepers) < pool.processors; }

/* Taking parts. */

static Untaken untaken_of(Step *step)
{
    Untaken seen;
    __atomic_load(&step->untaken, &seen, __ATOMIC_SEQ_CST);
    return seen;
}

static int replace_untaken(Step *step, Untaken seen, Untaken left)
{
    return __atomic_compare_exchange(&step->untaken, &seen, &left, 1, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

static int has_seat(Untaken seen) { return seen.front < seen.back && seen.seats; }

static int take_part(Step *step, int seat)
{
    for (Untaken seen; seen = untaken_of(step), seen.front < seen.back;) {
        Untaken left = seen;
        const int index = seat ? --left.back : left.front++;
        if (replace_untaken(step, seen, left))
            return index;
    }
    return NO_PART;
}

/* The step cannot end, and another take its place, until this thread has reported its parts. */
static void do_parts(Step *step, int index, int seat)
{
    int done = 0;
    for (; index != NO_PART; index = take_part(step, seat), done++) {
#ifdef SHUFFLED_PARTS /* for the test that no order changes the bits; 65,537 is a prime */
        index = (index * 65537LL + step->turn) % step->parts;
#endif
        step->part(step->argument, index, seat);
    }
    if (done && !ADD(step->unfinished, -done) && LOAD(step->caller_sleeps)) {
        take_lock(&pool.lock);
        wake_all(&pool.finished);
        drop_lock(&pool.lock);
    }
}

/* The helpers. */

/* The first step after number `last` that has a seat, if any. */
static Step *open_step(int last)
{
    const int count = LOAD(pool.steps_ever_used);
    for (int later = 1; later <= count; later++) {
        Step *step = pool.steps + (last + later) % count;
        if (has_seat(untaken_of(step)))
            return step;
    }
    return NULL;
}

static void join_step(Step *step)
{
    for (Untaken seen; seen = untaken_of(step), has_seat(seen);) {
        const Untaken left = {seen.front, seen.back - 1, seen.seats - 1, 0};
        if (replace_untaken(step, seen, left))
            return do_parts(step, left.back, seen.seats);
    }
}

/* Any other thread that wants this core gets it meanwhile. */
static Step *watch_for_step(int last)
{
    Step *step = open_step(last);
    for (const double end = seconds_now() + WATCH_SECONDS; !step && may_spin() && seconds_now() < end;) {
        for (int spins = 0; !step && spins < SPINS_BEFORE_YIELDING; spins++)
            step = open_step(last);
        if (!step)
            yield_processor();
    }
    return step;
}

static void sleep_until_woken(void)
{
    take_lock(&pool.lock);
    ADD(pool.sleepers, 1);
    if (open_step(0)) { /* its caller may have counted this thread as awake */
        ADD(pool.sleepers, -1);
    } else {
        while (!pool.wakings)
            wait_on(&pool.posted, &pool.lock);
        pool.wakings--;
    }
    drop_lock(&pool.lock);
}

static void help(void *number)
{
    for (int last = (intptr_t)number;;) {
        Step *step = watch_for_step(last);
        if (!step) {
            sleep_until_woken();
            continue;
        }
        last = step - pool.steps;
        join_step(step);
    }
}

/* If no thread can start, the callers do all the parts. */
static void start_helpers(int count)
{
    while (pool.started < count && start_thread(help, (void *)(intptr_t)pool.started))
        ADD(pool.started, 1);
}

/* Sees that `count` helpers are awake. */
static void rouse_helpers(int count)
{
    if (LOAD(pool.started) - LOAD(pool.sleepers) >= count)
        return;
    take_lock(&pool.lock);
    const int lacking = count - (pool.started - pool.sleepers), is_everyone = lacking >= pool.sleepers;
    const int woken = is_everyone ? pool.sleepers : lacking > 0 ? lacking : 0;
    ADD(pool.sleepers, -woken);
    pool.wakings += woken;
    if (pool.started < count)
        start_helpers(count);
    drop_lock(&pool.lock);
    if (is_everyone)
        wake_all(&pool.posted);
    else
        for (int sent = 0; sent < woken; sent++)
            wake_one(&pool.posted);
}

/* The callers. */

static Step *claim_step(void)
{
    for (int number = 0; number < MOST_STEPS; number++) {
        if (LOAD(pool.steps[number].is_used) || __atomic_exchange_n(&pool.steps[number].is_used, 1, __ATOMIC_ACQUIRE))
            continue;
        for (int used = LOAD(pool.steps_ever_used); used <= number;)
            __atomic_compare_exchange_n(&pool.steps_ever_used, &used, number + 1, 1, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST);
        return pool.steps + number;
    }
    return NULL;
}

static void wait_for_helpers(Step *step)
{
    for (const double end = seconds_now() + WATCH_SECONDS; may_spin() && seconds_now() < end;)
        if (!LOAD(step->unfinished))
            return;
    take_lock(&pool.lock);
    STORE(step->caller_sleeps, 1);
    while (LOAD(step->unfinished))
        wait_on(&pool.finished, &pool.lock);
    STORE(step->caller_sleeps, 0);
    drop_lock(&pool.lock);
}

/* Calls part(argument, i, seat) for each i below `parts`, with seats below `threads`. */
static void pool_run(PartFunction part, void *argument, int parts, int threads)
{
    const int helpers = (threads < parts ? threads : parts) - 1;
    Step *step = helpers > 0 && parts <= MOST_PARTS ? claim_step() : NULL;
    if (!step) {
        for (int index = 0; index < parts; index++)
            part(argument, index, 0);
        return;
    }
    step->part = part, step->argument = argument, step->parts = parts;
    step->turn = (step->turn + 1) % MOST_PARTS;
    STORE(step->unfinished, parts);
    Untaken all = {0, parts, helpers, 0};
    __atomic_store(&step->untaken, &all, __ATOMIC_SEQ_CST);
    /* Together, callers get no more helpers than there are other processors. */
    const int wanted = ADD(pool.wanted, helpers), others = pool.processors - 1;
    rouse_helpers(wanted <= others ? wanted : helpers > others ? helpers : others);
    do_parts(step, take_part(step, 0), 0);
    if (LOAD(step->unfinished))
        wait_for_helpers(step);
    ADD(pool.wanted, -helpers);
    STORE(step->is_used, 0);
}

/* A forked child has none of the threads, and one of them may have held the lock. */
static void forget_helpers(void)
{
    for (int number = 0; number < MOST_STEPS; number++)
        pool.steps[number] = (Step){0};
    pool.started = pool.wanted = pool.sleepers = pool.wakings = 0;
    pool.lock = (Lock)FRESH_LOCK;
    pool.posted = pool.finished = (Condition)FRESH_CONDITION;
}

static void pool_open(int processors)
{
    pool.processors = processors;
    around_fork(NULL, NULL, forget_helpers);
}
