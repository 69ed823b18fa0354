#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Learners and actors in one mesh: each actor finds its learner and sends it one result.

srun --mesh-bundles=2:role=learner:cpu=4:gpu=1+8:role=actor:cpu=1:gpu=0.25 \\
     --mesh-env=torch python3 learners.py

Set LEARNER_HOST where the names of nodes do not resolve, as in the sandbox.
"""

import os
import socket
import subprocess
import time

INDEX = int(os.environ["MESH_ROLE_RANK"])
PEERS = int(os.environ["MESH_ROLE_SIZE"])
OTHERS = int(os.environ["MESH_SIZE"]) - PEERS
FIRST_PORT = int(os.environ["MASTER_PORT"])


def learn() -> None:
    actors = len(range(INDEX, OTHERS, PEERS))
    address = (os.environ.get("LEARNER_HOST", ""), FIRST_PORT + INDEX)
    with socket.create_server(address) as server:
        for _ in range(actors):
            with server.accept()[0] as connection:
                print(connection.makefile().readline().strip())
    print(f"learner {INDEX} heard from {actors} actors")


def learner_hosts() -> list[str]:
    if "LEARNER_HOST" in os.environ:
        return [os.environ["LEARNER_HOST"]]
    command = ["scontrol", "show", "hostnames", os.environ["MESH_HOSTS_LEARNER"]]
    return subprocess.check_output(command, text=True).split()


def act() -> None:
    cpus = sorted(os.sched_getaffinity(0))
    result = f"actor {INDEX}: CPUs {cpus}, GPU {os.environ['CUDA_VISIBLE_DEVICES']}\n"
    hosts = learner_hosts()
    while True:
        for host in hosts:
            try:
                with socket.create_connection((host, FIRST_PORT + INDEX % OTHERS)) as connection:
                    connection.sendall(result.encode())
                return
            except ConnectionRefusedError:
                time.sleep(0.1)


if __name__ == "__main__":
    {"learner": learn, "actor": act}[os.environ["MESH_ROLE"]]()
