/* OpenBLAS takes a lock of its own to find a buffer, and a child that was forked meanwhile would wait
 * for it for ever. So calls that need a buffer pass this gate, and a fork waits until none is inside.
 * Only base.pyx includes this, after pool.h. */

static struct {
    _Alignas(64) int inside;
    int is_shut;
} gate;

/* It does not nest, and nothing between it and `gate_leave` may wait for the GIL. */
static void gate_enter(void)
{
    while (ADD(gate.inside, 1), LOAD(gate.is_shut)) {
        ADD(gate.inside, -1);
        while (LOAD(gate.is_shut))
            pause_briefly();
    }
}

static void gate_leave(void) { ADD(gate.inside, -1); }

static void shut_gate(void)
{
    ADD(gate.is_shut, 1);
    while (LOAD(gate.inside))
        pause_briefly();
}

static void reopen_gate(void) { ADD(gate.is_shut, -1); }
static void renew_gate(void) { gate.inside = gate.is_shut = 0; }
static void gate_open(void) { around_fork(shut_gate, reopen_gate, renew_gate); }
