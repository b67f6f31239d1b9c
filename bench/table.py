"""Prints rgdfast beside its peers: python -m bench.table [word in a workload's name ...]"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import threadpoolctl

import rgdfast as rf

from . import race
from .data import Unavailable
from .race import format_seconds
from .workloads import WORKLOADS


def best_time(call, repeats=5):
    def once():
        started = time.perf_counter()
        call()
        return time.perf_counter() - started

    return min(once() for _ in range(repeats))


def machine_limits():
    """Bytes read, and float32 operations done, in a second."""
    threads = max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
    memory = np.ones((threads, (1 << 27) // threads), np.float32)
    with ThreadPoolExecutor(threads) as pool:
        reading = best_time(lambda: list(pool.map(np.max, memory)))
    A, B = np.ones((2, 3072, 3072), np.float32)
    return memory.nbytes / reading, 2 * 3072**3 / best_time(lambda: A @ B)


def describe_machine(bandwidth, peak):
    rf.show_config()
    for pool in threadpoolctl.threadpool_info():
        if pool["user_api"] == "blas" and "rgdfast" not in pool["filepath"]:
            print(f"peers    OpenBLAS {pool['version']}, {pool.get('architecture')} kernels")
    print(f"limits   {bandwidth / 1e9:.0f} GB/s, {peak / 1e9:.0f} GFLOP/s in float32\n")


def describe(entry):
    return f"{format_seconds(entry.seconds)} ({entry.error:.0e})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    bandwidth, peak = machine_limits()
    describe_machine(bandwidth, peak)
    print("| Workload | rgdfast (error) | Fastest peer | Ratio | Read; arithmetic | Others |")
    print("|---|---|---|---|---|---|")
    missed = []
    for name, (target, load) in WORKLOADS.items():
        if not any(word in name for word in arguments.words):
            continue
        try:
            contest = load()
        except Unavailable as advice:
            print(f"| {name} | skipped: {advice} | | | | |")
            continue
        ours, (best, *others) = race.run(contest, arguments.rounds)
        limits, ratio = "", best.seconds / ours.seconds
        if ratio < target:
            missed.append(f"{name}: {ratio:.2f}x, against a target of {target}x")
        if contest.flops:
            seconds = contest.nbytes / bandwidth, contest.flops(ours.answer) / peak
            limits = "; ".join(map(format_seconds, filter(None, seconds)))
        print(
            f"| {name} | {describe(ours)} | {best.name} {describe(best)} "
            f"| **{ratio:.1f}x** | {limits} "
            f"| {', '.join(f'{peer.name} {describe(peer)}' for peer in others)} |",
            flush=True,
        )
    print("", *missed, sep="\n")


if __name__ == "__main__":
    main()
