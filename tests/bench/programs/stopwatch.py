#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""The timing behind core.sh, on the cluster that it has started."""
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import time


def timed(command, env=None):
    start = time.perf_counter()
    subprocess.run(command, shell=True, check=True, env=env, stdout=subprocess.DEVNULL,
                   stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


def median_ratio(pairs):
    return statistics.median(mine / theirs for mine, theirs in pairs)


def compare(label, runs, ours, baseline):
    """Runs the two in pairs, each first in turn, after one pair to warm up. The figure is the
    median of the pairs' ratios, in which a machine's drift cancels, with a bootstrap interval."""
    times = [[], []]
    for run in range(int(runs) + 1):
        for side in (0, 1) if run % 2 else (1, 0):
            times[side].append(timed((ours, baseline)[side]))
    mine, theirs = (statistics.median(side[1:]) * 1000 for side in times)
    pairs = list(zip(*times))[1:]
    draws = sorted(median_ratio(random.choices(pairs, k=len(pairs))) for _ in range(1000))
    print(f"{label}: {mine:.1f} ms, against {theirs:.1f} ms: {median_ratio(pairs):.2f}x"
          f" (90% within {draws[50]:.2f} to {draws[949]:.2f}, {len(pairs)} pairs)")


def details(job):
    status = subprocess.check_output(["smesh", "status", job, "--long", "--json"])
    return json.loads(status)["meshes"][-1]["details"]


def follow(job):
    return subprocess.Popen(["smesh", "events", job, "--follow", "--json"], stdout=subprocess.PIPE)


def deaths(job):
    """Kills the ranks one by one, far enough apart for slurmstepd to report each at once."""
    delays = []
    with follow(job) as events:
        for rank in details(job)[:-1]:
            time.sleep(0.3)
            start = time.perf_counter()
            os.kill(rank["pid"], signal.SIGKILL if rank["rank"] % 2 else signal.SIGSEGV)
            while json.loads(events.stdout.readline()).get("status") != "Failed":
                pass
            delays.append((time.perf_counter() - start) * 1000)
        events.terminate()
    print(f"from a rank's death to events --follow: SIGSEGV {statistics.median(delays[0::2]):.1f}"
          f" ms, SIGKILL {statistics.median(delays[1::2]):.1f} ms, worst {max(delays):.1f} ms")


def abort(job):
    ranks = details(job)
    start = time.time()
    os.kill(ranks[0]["pid"], signal.SIGSEGV)
    subprocess.run(["smesh", "events", job, "--follow"], check=True, stdout=subprocess.DEVNULL)
    last = max(rank["ended"] for rank in details(job))
    print(f"from a crash to the last rank's end, under abort: {(last - start) * 1000:.0f} ms")


if __name__ == "__main__":
    {"compare": compare, "deaths": deaths, "abort": abort}[sys.argv[1]](*sys.argv[2:])
