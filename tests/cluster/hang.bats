#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# Hangs of plain programs and scripts, the policies, and `smesh stacks`.
# shellcheck disable=SC2016
load helpers
load hang

setup_file() {
    cluster_start --nodes 2
    deny_perf_by_default n1
    compile sensitive.c -pthread
    compile poller.c -O0
    # Under a name of its own, since a TaskProlog may sleep too.
    cp "$(type -P sleep)" "$WORK/bin/doze"
}

# Starts a job of one srun with these arguments, and sets JOB. Its stderr goes to the file "err".
start() {
    printf '#!/bin/bash\nsrun --mesh=m %s\n' "${*@Q}" >job.sh
    JOB=$(sbatch --parsable -N2 -n4 -o out -e err job.sh)
}

find_last_job() {
    JOB=$(squeue --noheader --states=all --sort=-i --format=%i | head -1)
}

verdict() {
    smesh status "$JOB" --json | jq -r ".meshes[0].verdict.$1"
}

has_hang_verdict() {
    [[ $(verdict kind) == hang ]]
}

# stack_is_in RANKS PROGRAM: the ranks share one stack, which is in that program.
stack_is_in() {
    equal "$(smesh stacks "$JOB" --json | jq -r --arg program "$2" \
        '.meshes[0].groups[] | select(.stack | any(contains($program))).ranks')" "$1"
}

samplers() {
    local pid
    for pid in $(node_pids n1) $(node_pids n2); do
        [[ $(cat "/proc/$pid/comm" 2>/dev/null) != smesh-sampler ]] || echo "$pid"
    done
}

@test "three ranks finish, and the fourth, which blocks, is named" {
    run -124 srun -N2 -n4 --mesh=m --mesh-hang=1s --mesh-on-hang=abort \
        bash -c '((MESH_RANK < 3)) || sleep infinity; true'
    contains "$output" "rank 3 on n2 is blocked in"
    contains "$output" "(sleep)"
    contains "$output" "mesh m: ranks 0-2 have finished"
}

@test "a hang is seen when the last node that moved has finished" {
    run -124 timeout --signal=KILL 1m srun -N2 --mesh-hang=1s --mesh-on-hang=abort bash -c '
        ((MESH_RANK == 0)) || { : >up; exec sleep infinity; }
        until [[ -e up ]]; do sleep 0.05; done
        for _ in {1..10}; do echo working; sleep 0.1; done'
    contains "$output" "rank 1 on n2 is blocked in"
}

@test "ranks that all block in one place share a stack, and none is blamed" {
    start --mesh-hang=1s sleep infinity
    wait_for has_hang_verdict
    equal "$(verdict culprit)/$(verdict confidence)" /unsure
    contains "$(verdict headline)" "all 4 are blocked"
    contains "$(verdict stack)" "(sleep)"
    wait_for grep "mesh m: hang: " err
    job_is "$JOB" RUNNING

    # The verdict and the stacks outlive the job.
    scancel "$JOB"
    wait_for job_is "$JOB" CANCELLED
    has_hang_verdict
    run -0 smesh stacks "$JOB" --saved
    contains "$output" "ranks 0-3 are blocked"
}

@test "a script's logger in the background hides no hang" {
    run -124 srun -n2 --mesh-hang=1s --mesh-on-hang=abort \
        bash -c 'while sleep 0.2; do echo alive; done & sleep infinity; true'
    contains "$output" "all 2 are blocked"
}

@test "ranks that wait by polling with short sleeps are seen to wait" {
    run -124 timeout --signal=KILL 2m srun -n4 --mesh-hang=2s --mesh-on-hang=abort poller
    contains "$output" "for rank 1 on n1, which is busy in main"
}

@test "no alarm on programs that compute, tick, notify or wait for their own threads" {
    local watch=(srun --overlap -n1 --mesh-hang=1.5s --mesh-on-hang=abort) pids=() pid
    "${watch[@]}" timeout --preserve-status 5 bash -c 'trap exit TERM; while :; do :; done' 2>1.err &
    pids+=($!)
    "${watch[@]}" bash -c 'for _ in {1..20}; do sleep 0.25; done' 2>2.err &
    pids+=($!)
    "${watch[@]}" bash -c 'for _ in {1..20}; do smesh notify WATCHDOG=1; sleep 0.25; done &
        sleep 5; wait' 2>3.err &
    pids+=($!)
    "${watch[@]}" "$PYTHON" -c 'import time, concurrent.futures as f
f.ThreadPoolExecutor().submit(lambda: [time.sleep(0.25) for _ in range(20)]).result()' 2>4.err &
    pids+=($!)
    "${watch[@]}" "$PYTHON" -c 'import time
for _ in range(20): time.sleep(0.25)' 2>5.err &
    pids+=($!)
    for pid in "${pids[@]}"; do
        wait "$pid" || ! cat ./*.err
    done
    equal "$(cat ./*.err | without_waiting)" ""
}

@test "a verdict is withdrawn when the ranks move on, and issued again when they stall again" {
    mkfifo gate
    start -N1 -n1 --mesh-hang=1s bash -c 'read -r <gate; until [[ -e stall ]]; do
        echo working; sleep 0.1; done; read -r <gate'
    wait_for has_hang_verdict
    echo >gate
    wait_for '! has_hang_verdict'
    wait_for grep "moved on" err
    touch stall
    wait_for has_hang_verdict
    echo >gate
    wait_for job_is "$JOB" COMPLETED
    equal "$(verdict kind)" null
}

@test "smesh update turns hang detection on, and aborts a hang that has a verdict" {
    start --mesh-hang=off sleep infinity
    smesh wait "$JOB" --for=Running --timeout=1m
    equal "$(samplers)" ""
    smesh update "$JOB" --name=m --hang=1s
    wait_for has_hang_verdict
    smesh update "$JOB" --name=m --on-hang=abort
    wait_for job_is "$JOB" FAILED
    contains "$(scontrol show job "$JOB")" ExitCode=124:0
}

@test "--mesh-on-hang=restart runs the ranks again" {
    run -0 srun -n2 --mesh-hang=1s --mesh-on-hang=restart \
        bash -c '((MESH_ATTEMPT)) || sleep infinity; echo "attempt $MESH_ATTEMPT"'
    contains "$output" "hang: no progress"
    contains "$output" "attempt 1"
}

@test "ranks that wait after a failure are stopped by the hang policy, and the failure stays" {
    run -7 srun -n3 --mesh=m --mesh-hang=1s --mesh-on-hang=abort \
        bash -c '((MESH_RANK != 1)) || exit 7; sleep infinity'
    contains "$output" "since the failure"
    find_last_job
    equal "$(verdict kind) $(verdict culprit)" "failure 1"
}

@test "when only victims have died, the survivor that they waited for is the culprit" {
    start -n3 --mesh-on-failure=abort --mesh-grace=10m bash -c '
        ((MESH_RANK != 1)) || { : >ready; exec sleep infinity; }
        until [[ -e ready ]]; do sleep 0.1; done
        echo "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:81] Timed out waiting" \
            "1800000ms for recv operation to complete" >&2
        exit 1'
    wait_for 'equal "$(verdict culprit)/$(verdict victims)" 1/0,2'
    smesh update "$JOB" --name=m --grace=1s
    wait_for job_is "$JOB" FAILED
    equal "$(verdict culprit)" 1
    lacks "$(verdict confidence)" unsure
}

@test "there is no verdict while a node is out of contact, and one once it is back" {
    start --mesh-hang=off --mesh-lost=1h sleep infinity
    smesh wait "$JOB" --for=Running --timeout=1m
    node_freeze n2
    smesh update "$JOB" --name=m --hang=200ms

    # A second mesh, which starts later and has a longer limit, shows that the first one's has passed.
    run -124 srun -w n1 --mesh-hang=1.5s --mesh-on-hang=abort sleep infinity
    local kind
    kind=$(verdict kind)
    node_thaw n2
    equal "$kind" null
    wait_for has_hang_verdict
}

@test "a node with no agent prevents a verdict, and srun says so" {
    need_long
    cluster_start --nodes 2 --no-plugin-on n2
    start --mesh-hang=1s --mesh-on-hang=abort sleep infinity
    wait_for grep "hangs go unseen for as long as no agent reports from n2" err
    job_is "$JOB" RUNNING
}

@test "a suspended job is not hung" {
    start --mesh-hang=3s --mesh-on-hang=abort bash -c 'until [[ -e go ]]; do sleep 0.1; done'
    smesh wait "$JOB" --for=Running --timeout=1m
    scontrol suspend "$JOB"
    run -124 srun --mesh-hang=4s --mesh-on-hang=abort sleep infinity
    scontrol resume "$JOB"
    touch go
    wait_for job_is "$JOB" COMPLETED
    lacks "$(cat err)" hang
}

@test "smesh stacks groups the ranks, looks inside scripts and names the odd one" {
    start bash -c 'if ((MESH_RANK == 2)); then tail -f /dev/null; else doze infinity; fi; true'
    wait_for '[[ $(smesh stacks "$JOB") == *"ranks 0-1,3 are blocked"*"(doze)"*"(tail)"* ]]'
    run -0 smesh stacks "$JOB"
    contains "$output" "rank 2 stands out"
    run -0 smesh stacks "$JOB" --name=m --threads --json
    equal "$(jq -c '.meshes[0] | [.odd, [.groups[].ranks], .threads[0].name]' <<<"$output")" \
        '["2",["0-1,3","2"],"process bash"]'
    run -1 smesh stacks "$JOB" --name=other
    run -1 smesh stacks "$JOB" --saved
    contains "$output" "no stacks"
}

@test "stacks that version 1 saved can be read" {
    srun --mesh=heat true
    find_last_job
    wait_for 'ls -d "$CLUSTER_DIR"/state/*/*/"$JOB".0/mesh-0.json'
    local records=("$CLUSTER_DIR"/state/*/*/"$JOB".0)
    cp "$SOURCE_DIR/tests/samples/stacks-v1.json" "${records[0]}/stacks-0-0.json"
    run -0 smesh stacks "$JOB" --saved --threads
    contains "$output" $'mesh heat: rank 2 is blocked\n  | pause (libc.so.6)\n  | fault_strike'
    contains "$output" "mesh heat: ranks 0-3, thread async"
    contains "$output" "mesh heat: rank 2 stands out"
}

@test "a sampler that dies is replaced, and an idle one exits" {
    start doze infinity
    wait_for stack_is_in 0-3 doze
    local pids
    mapfile -t pids < <(samplers)
    kill -KILL "${pids[@]}"
    wait_for stack_is_in 0-3 doze
    smesh update "$JOB" --name=m --hang=off
    stack_is_in 0-3 doze
    wait_for '[[ -z $(samplers) ]]'
    job_is "$JOB" RUNNING
}

@test "the sampler refuses a request with a missing or mistyped field" {
    local sampler=$SANDBOX_PREFIX/libexec/slurm-mesh/smesh-sampler
    local request='{"round": 7, "detail": 0, "limit": 0, "gentle": false, "ranks": []}' change
    run -0 "$sampler" <<<"$request"
    equal "$(jq .round <<<"$output")" 7
    for change in 'del(.round)' '.limit = "1s"' '.ranks = [[0]]'; do
        run -1 "$sampler" <<<"$(jq -c "$change" <<<"$request")"
        equal "$output" ""
    done
}

@test "sampling cuts no system call short and loses no signal" {
    start -N1 -n1 sensitive
    wait_for stack_is_in 0 sensitive
    for _ in {1..40}; do
        smesh stacks "$JOB" --threads >>seen
    done
    touch go
    wait_for '! job_is "$JOB" RUNNING'
    equal "$(cat err)" ""
    wait_for job_is "$JOB" COMPLETED
    contains "$(cat seen)" "spin (sensitive"
    contains "$(cat seen)" "sleep_in_epoll (sensitive.c"
}

@test "a system call that spans many rounds of samples returns its full result" {
    [[ $(uname -m) == x86_64 ]] || skip "only on x86-64 can the sampler repeat a call"
    start -N1 -n1 "$PYTHON" -c 'import os
while not os.path.exists("go"): pass
print(len(os.getrandom(100 << 20)) >> 20)'
    wait_for 'smesh stacks "$JOB" | grep busy'
    touch go
    wait_for 'smesh stacks "$JOB" >/dev/null; [[ -s out ]]'
    equal "$(<out)" 100
}

@test "a read of a file that is mounted over /dev/urandom is not restarted" {
    need_root
    unshare --mount true || skip "cannot make a mount namespace here"
    truncate -s 8M seed
    start -N1 -n1 unshare --mount sh -c 'mount --bind seed /dev/urandom && exec "$@"' - "$PYTHON" -c '
import os
seed, block = open("/dev/urandom", "rb", 0), bytearray(4 << 20)
open("up", "w")
while not os.path.exists("go"):
    assert seed.readinto(block) == seed.tell()
    seed.seek(0)'
    wait_for test -e up
    smesh wait "$JOB" --for=Running --timeout=1m
    for _ in {1..5}; do
        smesh stacks "$JOB" >/dev/null
    done
    touch go
    wait_for '! job_is "$JOB" RUNNING'
    equal "$(<err)" ""
}

@test "where ptrace is forbidden, /proc is used instead and the verdict says so" {
    need_root
    # A program that its user may not read cannot be traced.
    install -m 711 "$(type -P sleep)" closed
    run -124 as_user nobody srun -n2 --mesh-hang=1s --mesh-on-hang=abort ./closed infinity
    contains "$output" "all 2 are blocked in ? (closed)"
    contains "$output" "ptrace is forbidden"
}

@test "ranks that spin where ptrace is forbidden get a warning, and no verdict" {
    need_root
    install -m 711 "$BASH" closed
    mkfifo -m 666 gate
    as_user nobody srun -n2 --mesh-hang=1s --mesh-on-hang=abort ./closed -c \
        'if ((MESH_RANK)); then read -r <gate; else until [[ -e go ]]; do :; done; fi' 2>err &
    wait_for grep "a rank has not moved.*ptrace is forbidden" err
    echo >gate # first, since the blocked rank would count as hung once it is the only one left
    touch go
    wait $!
}

@test "a prompt on a terminal is no hang" {
    need script
    mkfifo keys
    script -qec "srun --pty --mesh-hang=500ms --mesh-on-hang=abort bash -c 'touch up; read -r'" \
        /dev/null <>keys >shown &
    wait_for test -e up
    run -124 srun --mesh-hang=2s --mesh-on-hang=abort sleep infinity
    echo >keys
    wait $!
    lacks "$(cat shown)" hang
}

@test "a program's name cannot put escapes on the terminal" {
    cp "$(type -P sleep)" $'a\e[31m\xff'
    run -124 srun -n1 --mesh-hang=500ms --mesh-on-hang=abort bash -c 'exec ./a* infinity'
    contains "$output" "(a?)"
    lacks "$output" $'\e'
}
