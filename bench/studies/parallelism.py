"""How many cores a fit could keep busy, measured on a Linux machine that has only a few.

A fit runs with 64 threads, while this process counts its runnable ones every few milliseconds. A moment
with R of them does w = min(R, cores) of work here, and would take w / R as long with a core for each.
So parallelism is sum(w) / sum(w / R). It is an upper bound, since memory's bandwidth would cap a real
machine sooner. Spinning would flatter it, so the processor time is given too.
"""

import multiprocessing
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import rgdfast as rf

from ..tracked import genotypes, synthetic

THREADS, PAUSE, SECONDS = 64, 0.003, 6
FITS = {  # the data, k, and the options
    "dense, 19,000 x 6,000, k=50": (lambda: synthetic.decaying(19_000, 6000), 50, {}),
    "sparse, 100,000 x 8,000, k=50": (lambda: synthetic.cached_cells(100_000, 8000), 50, {}),
    ".bed, 10,000 x 100,000, k=20": (
        lambda: f"{genotypes.simulated_bed(10_000, 100_000, 12)}.bed",
        20,
        {"scale": "binomial"},
    ),
    "tall, 1,000,000 x 768, k=50": (lambda: synthetic.decaying(1_000_000, 768), 50, {}),
}


def keep_fitting(name, pipe):
    """Fits for a few seconds with each number of threads that it is sent."""
    make, k, options = FITS[name]
    X = make()
    rf.PCA(k, n_threads=THREADS, **options).fit(X)
    pipe.send("ready")
    while threads := pipe.recv():
        fits, started, used = 0, time.perf_counter(), time.process_time()
        while time.perf_counter() - started < SECONDS:
            rf.PCA(k, n_threads=threads, **options).fit(X)
            fits += 1
        pipe.send(((time.perf_counter() - started) / fits, (time.process_time() - used) / fits))


def runnable(process):
    count = 0
    for task in Path(f"/proc/{process.pid}/task").iterdir():
        with suppress(OSError):
            count += (task / "stat").read_bytes().rpartition(b")")[2].split()[0] == b"R"
    return count


def measure(name):
    pipe, other_end = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(
        target=keep_fitting, args=(name, other_end)
    )
    process.start()
    pipe.recv()
    seconds, used = {}, {}
    for threads in 1, 2, THREADS:
        pipe.send(threads)
        seconds[threads], used[threads] = pipe.recv()
    os.setpriority(os.PRIO_PROCESS, 0, -20)  # or it would see only the moments when a core is free
    pipe.send(THREADS)
    counts = []
    while not pipe.poll(PAUSE):
        counts.append(max(runnable(process), 1))
    os.setpriority(os.PRIO_PROCESS, 0, 0)
    pipe.send(None)
    process.join()
    work = [min(count, os.cpu_count()) for count in counts]
    parallelism = sum(work) / sum(w / count for w, count in zip(work, counts, strict=True))
    return seconds[1], seconds[1] / seconds[2], parallelism, used[THREADS] / used[1]


if __name__ == "__main__":
    print(
        "| Fit | One thread | Gain from a second | Parallelism | Processor time, over one thread's |"
    )
    print("|---|---|---|---|---|")
    for name in FITS:
        if any(word in name for word in sys.argv[1:] or [""]):
            alone, gain, parallelism, cost = measure(name)
            print(
                f"| {name} | {alone:.2f} s | {gain:.2f}x | {parallelism:.0f} | {cost:.2f} |",
                flush=True,
            )
