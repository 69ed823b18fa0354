# SPDX-License-Identifier: GPL-2.0-or-later
"""What each worker of differential.bats does once its framework has run."""

import os


def report(rank, size, result):
    """Prints the result, and keeps the environment as the framework has left it."""
    with open(f"env.{rank}", "w") as file:
        file.writelines(f"{name}={value}\n" for name, value in os.environ.items())
    os.write(1, f"rank {rank} of {size}: {result}\n".encode())


def fail_if_asked(rank):
    """Call it after a barrier, so that what the others print does not depend on timing."""
    # When one node fails, torchrun on the others waits for five minutes. So there, all fail.
    if os.environ["OUTCOME"] == "failure" and (rank == 0 or "TORCHELASTIC_RUN_ID" in os.environ):
        raise ValueError("planted fault")
