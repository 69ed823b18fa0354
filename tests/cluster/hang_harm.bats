#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# Hang detection does not disturb a program. n1 has this machine's settings, and n2 forbids perf_event.
# shellcheck disable=SC2016
load helpers
load meshes
load hang

setup_file() {
    cluster_start --nodes 2
    deny_perf n2
    compile sender.c
    compile poller.c -O0
}

SPIN=': >up; until [[ -e go ]]; do :; done'

rank_pid() {
    mesh_field "$JOB" '.details[0].pid'
}

# status_of PID FIELD
status_of() {
    awk -v field="$2:" '$1 == field { print $2 }' "/proc/$1/status"
}

@test "ranks that send large blocks are sampled, and never stopped" {
    touch hold
    start_mesh -N2 --ntasks-per-node=2 --mesh-hang=8s sender 6 0
    wait_for named_on n1 smesh-sampler
    wait_for named_on n2 smesh-sampler
    rm hold
    srun_returns 0
    equal "$(cut -d' ' -f3- out | xargs)" "0 0 0 0 0 0 0 0"
}

@test "with perf_event, a running rank's stack is taken with no stop" {
    need_perf
    start_mesh -w n1 --mesh bash -c "$SPIN"
    wait_for test -e up
    local pid sleeps
    pid=$(rank_pid)
    wait_for "smesh stacks $JOB | grep 'main.* (bash)'"
    sleeps=$(status_of "$pid" voluntary_ctxt_switches)
    for _ in {1..10}; do
        smesh stacks "$JOB" >/dev/null
    done
    # A ptrace stop counts as a context switch, and so does the rare wait for a lock in the kernel.
    (($(status_of "$pid" voluntary_ctxt_switches) - sleeps < 3))
}

@test "without perf_event, a survivor that runs is neither stopped nor blamed for a victim" {
    launch_mesh -w n2 -n2 --mesh bash -c '((MESH_RANK)) || { '"$SPIN"'; exit; }
        until [[ -e up ]]; do sleep 0.1; done
        echo "RuntimeError: Connection closed by peer" >&2
        exit 1'
    wait_for "smesh stacks $JOB --saved"
    contains "$(smesh stacks "$JOB" --saved)" $'rank 0 is busy\n  | ? (bash)'
    lacks "$(smesh stacks "$JOB" --saved)" main
    [[ $(mesh_field "$JOB" .verdict.culprit) != 0 ]]
}

@test "with perf_event, ranks that poll are seen to wait" {
    need_perf
    run -124 timeout --signal=KILL 2m srun -w n1 -n3 --mesh-hang=2s --mesh-on-hang=abort poller
    contains "$output" "for rank 1 on n1, which is busy in main"
}

@test "a rank resumes even if its tracer, the sampler and the agent are all stopped" {
    cluster_start --nodes 1
    deny_perf n1 --stick
    start_mesh --mesh bash -c "$SPIN"
    wait_for test -e up
    local pid agent stopped
    pid=$(rank_pid) agent=$(agent_pid "$JOB" 0)
    until [[ -e enough ]]; do smesh stacks "$JOB" || true; done &>/dev/null 3>&- &
    wait_for '[[ $(status_of "$pid" State) == t ]] && status_of "$pid" TracerPid | grep -vx 0 >tracer &&
        kill -STOP "$(<tracer)"'
    stopped=("$(pgrep -P "$agent")" "$agent")
    kill -STOP "${stopped[@]}"
    touch enough
    wait_for -t 10 '[[ $(status_of "$pid" TracerPid)$(status_of "$pid" State) == 0R ]]'
    kill -KILL "${stopped[@]}"
    touch go
    srun_returns 0
}

@test "a py-spy that hangs is killed, even if the sampler is stopped" {
    mkdir bin
    printf '#!/bin/sh\necho $$ >%s/spy\nexec sleep 600\n' "$PWD" >bin/py-spy
    chmod +x bin/py-spy
    PATH=$PWD/bin:$PATH start_mesh -w n1 --mesh "$PYTHON" -c 'open("up", "w"); import time; time.sleep(600)'
    wait_for test -e up
    smesh stacks "$JOB" >shown 3>&- &
    wait_for test -s spy
    local sampler
    sampler=$(parent_of "$(<spy)")
    kill -STOP "$sampler"
    wait_for -t 15 is_gone "$(<spy)"
    kill -CONT "$sampler"
    wait $!
    contains "$(<shown)" "rank 0 is blocked"
}

@test "a job that a rank has submitted is not sampled" {
    cp "$(type -P sleep)" foreign
    start_mesh -w n1 --mesh bash -c 'sbatch -w n1 -n1 --wrap "exec ./foreign 600"; tail -f /dev/null; true'
    wait_for named_on n1 foreign
    wait_for "smesh stacks $JOB | grep -F '(tail)'"
    run -0 smesh stacks "$JOB" --threads
    lacks "$output" foreign
}
