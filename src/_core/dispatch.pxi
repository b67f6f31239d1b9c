# The choice of instruction set.

import os

cdef InstructionSet usable[8]
cdef int usable_count = usable_instruction_sets(usable)
cdef InstructionSet active


def instruction_sets():
    """The names of the kernels that this processor runs, slowest first."""
    return [usable[i].name.decode() for i in range(usable_count)]


def instruction_set():
    return active.name.decode()


def use_instruction_set(name):
    global active
    names = instruction_sets()
    if name not in names:
        raise ValueError(f"This processor runs the kernels {names}, not {name!r}.")
    active = usable[names.index(name)]


cdef Arithmetic arithmetic_named(name) except *:
    return <Arithmetic><int>("floats", "shorts", "bytes", "integers").index(name)


def speedup(arithmetic):
    """How many times faster than in float32 a Gram matrix is formed, roughly."""
    return active.single.speedup[<int>arithmetic_named(arithmetic)]


cdef inline const Kernels *kernels_for(Index itemsize) noexcept nogil:
    return active.single if itemsize == 4 else active.twice


use_instruction_set(os.environ.get("RGDFAST_KERNELS") or instruction_sets().pop())
