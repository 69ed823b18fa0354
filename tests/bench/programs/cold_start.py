# SPDX-License-Identifier: GPL-2.0-or-later
"""cold_start.py TITLE RUNS COMMAND...: the time and memory until COMMAND has printed 16 lines.

Each line is a rank's, and holds its parent's pid. COMMAND ends when its standard input does.
"""
import ctypes
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

RANKS = 16
PR_SET_CHILD_SUBREAPER = 36


def read(path):
    try:
        return path.read_text()
    except OSError:
        return ""


def family(pid):
    found = {pid}
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in read(children).split():
            found |= family(int(child))
    return found


def mebibytes(pids):
    lines = (line for pid in pids for line in read(Path(f"/proc/{pid}/smaps_rollup")).split("\n"))
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


def run(command):
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        parents = {int(child.stdout.readline()) for _ in range(RANKS)}
        seconds = time.perf_counter() - start
        memory = mebibytes(family(os.getpid()).union(*map(family, parents)) - {os.getpid()})
    assert child.returncode == 0
    time.sleep(1)
    return seconds, memory


ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
times, sizes = zip(*(run(sys.argv[3:]) for _ in range(int(sys.argv[2]))))
print(f"  {sys.argv[1]:36} {statistics.median(times):7.3f} s {statistics.median(sizes):7.1f} MiB")
