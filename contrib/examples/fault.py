# SPDX-License-Identifier: GPL-2.0-or-later
"""Makes one rank of a PyTorch program fail on request, to see what the mesh reports.

    FAULT=KIND:RANK:STEP[:ATTEMPT]

KIND is a key of KINDS. Without ATTEMPT the fault happens in every attempt.
"""

import os
import signal
import sys
import time
from typing import Callable

import torch.distributed as dist


def exception() -> None:
    raise RuntimeError("injected fault")


def slow_exception() -> None:
    """Closes its connections, so that the other ranks die before it prints its exception."""
    try:
        exception()
    finally:
        dist.destroy_process_group()
        time.sleep(2)


def sleep() -> None:
    while True:
        time.sleep(3600)


def spin() -> None:
    while True:
        pass


KINDS: dict[str, Callable[[], None]] = {
    "segfault": lambda: signal.raise_signal(signal.SIGSEGV),
    "exception": exception,
    "slow-exception": slow_exception,
    "abort": os.abort,
    "exit": lambda: sys.exit(1),
    "kill": lambda: signal.raise_signal(signal.SIGKILL),
    "stop": lambda: signal.raise_signal(signal.SIGSTOP),
    "sleep": sleep,
    "spin": spin,
}


def inject(rank: int, step: int) -> None:
    kind, _, place = os.environ.get("FAULT", "").partition(":")
    attempt = os.environ.get("MESH_ATTEMPT", "0")
    if place in (f"{rank}:{step}", f"{rank}:{step}:{attempt}"):
        KINDS[kind]()
