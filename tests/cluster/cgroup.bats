#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# Signals under proctrack/cgroup, where Slurm signals only the processes in the step's cgroup.
# tests/guest/run runs this file with cgroup v2.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154

load helpers
load meshes

setup_file() {
    need_cgroup
    cluster_start --nodes 2 --cgroup
}

group_of() {
    sed -n 's/^[0-9]*:freezer://p' "/proc/$1/cgroup"
}

agent_is_with_rank() {
    local agent
    agent=$(agent_pid "$JOB" "$1") &&
        equal "$(group_of "$agent")" "$(group_of "$(mesh_field "$JOB" ".details[$1].pid")")"
}

ranks_are_frozen() {
    local rank
    rank=$(mesh_field "$JOB" .details[0].pid)
    if [[ ${SANDBOX_GUEST:-} ]]; then
        grep -x 'frozen 1' "/sys/fs/cgroup$(sed 's/^0:://' "/proc/$rank/cgroup")/cgroup.events"
    else
        grep -x FROZEN "$FREEZER$(group_of "$rank")/freezer.state"
    fi
}

# nobody_is_blamed [RANKS]
nobody_is_blamed() {
    wait "$SRUN" || true
    mesh_has "$JOB" '[.ranks, .verdict, .abort.by]' '[{"Stopped":"'"${1:-0-1}"'"},null,"slurm"]'
}

@test "ranks that scancel ends are Stopped, and nobody is blamed" {
    local what
    for what in '' .0; do
        start_mesh --mesh -N2 sleep 600
        wait_for programs_run "$JOB"
        scancel "$JOB$what"
        nobody_is_blamed
    done
}

@test "a restarted agent notices scancel too" {
    start_mesh --mesh -N2 sleep 600
    wait_for programs_run "$JOB"
    kill -KILL "$(agent_pid "$JOB" 1)"
    wait_for grep "agent on n2 died" err
    scancel "$JOB"
    nobody_is_blamed
}

@test "ranks that scancel ends in a slow TaskProlog are not blamed either" {
    printf '#!/bin/sh\nexec sleep 600\n' >prolog
    chmod +x prolog
    cluster_start --nodes 2 --cgroup --conf "TaskProlog=$PWD/prolog"
    for _ in 1 2 3 4 5 6; do
        start_mesh --mesh -N2 -n16 true
        scancel "$JOB"
        nobody_is_blamed 0-15
    done
}

@test "a launch that fails after the agent has started drains no node" {
    cluster_start --nodes 1 --cgroup --conf UnkillableStepTimeout=20
    compile failing_plugin.c -shared -fPIC -Wno-unused-parameter
    echo "required $WORK/bin/failing_plugin" >>"$CLUSTER_DIR/etc/plugstack.conf"
    node_kill n1
    node_start n1
    wait_for srun true
    run srun --mesh -n2 true
    contains "$output" "task 1 post-fork failed"
    wait_for '! squeue --noheader | grep .'
    wait_for nodes_idle
}

@test "a suspended job does not hang, misses no watchdog and has no lost node" {
    start_mesh --mesh-hang=5s --mesh-on-hang=abort --mesh-watchdog=6s --mesh-lost=8s \
        --mesh-on-failure=restart -N2 sh -c 'until [ -e go ]; do smesh notify WATCHDOG=1; sleep 0.1; done
        : >done.$MESH_ATTEMPT.$MESH_RANK'
    wait_for programs_run "$JOB"
    scontrol suspend "$JOB"
    wait_for ranks_are_frozen
    run -1 smesh wait "$JOB" --for=Stopped --timeout=12s
    scontrol resume "$JOB"
    touch go
    srun_returns 0
    equal "$(without_waiting <err)" ""
    equal "$(echo done.*)" "done.0.0 done.0.1"
}

@test "scancel --signal=STOP freezes the ranks, while their agent leaves the cgroup and later rejoins it" {
    [[ -z ${SANDBOX_GUEST:-} ]] || skip "cgroup v2 freezes only the ranks"
    start_mesh --mesh-lost=12s --mesh-on-failure=abort -N2 sleep 600
    wait_for programs_run "$JOB"
    local agent
    agent=$(agent_pid "$JOB" 0)
    scancel --signal=STOP "$JOB"
    wait_for ranks_are_frozen
    wait_for '! agent_is_with_rank 0 && ! agent_is_with_rank 1'
    scancel --signal=CONT "$JOB"
    wait_for 'agent_is_with_rank 0 && agent_is_with_rank 1'
    equal "$(agent_pid "$JOB" 0)" "$agent"
    scancel "$JOB"
    nobody_is_blamed
}

@test "ranks that scancel ends while --signal=STOP freezes them are not blamed, and do not restart" {
    [[ -z ${SANDBOX_GUEST:-} ]] || skip "cgroup v2 freezes only the ranks"
    start_mesh --mesh-lost=12s --mesh-on-failure=restart -N2 sleep 600
    wait_for programs_run "$JOB"
    local step
    step=$(squeue --noheader --steps --jobs="$JOB" --format=%i | tail -1)
    scancel --signal=STOP "$step"
    wait_for ranks_are_frozen
    wait_for '! agent_is_with_rank 0 && ! agent_is_with_rank 1'
    scancel "$step"
    wait_for is_gone "$SRUN"
    nobody_is_blamed
    mesh_has "$JOB" .attempt 0
}

signals_come_once() {
    compile tally_signals.c
    start_mesh --mesh-on-failure=respawn -N2 tally_signals
    wait_for test -e signals.0 -a -e signals.1
    scancel --signal=40 "$JOB"
    wait_for test -s signals.0 -a -s signals.1
    scancel --signal=TERM "$JOB"
    wait_for is_gone "$SRUN"
    nobody_is_blamed
    equal "$(cat signals.* | wc -l)" 2
}

@test "under respawn, Slurm's signals reach each rank once" {
    signals_come_once
}

@test "under respawn and SignalChildrenProcesses, Slurm's signals reach each rank once" {
    need_slurm 23.11
    cluster_start --nodes 2 --cgroup
    echo 'include more.conf' >>"$CLUSTER_DIR/etc/cgroup.conf"
    echo 'SignalChildrenProcesses = Yes # not no' >"$CLUSTER_DIR/etc/more.conf"
    node_kill n1 n2
    node_start n1
    node_start n2
    signals_come_once
}

# Slurm sleeps for a second if it finds a process that is still exiting.
@test "none of our processes is left in the cgroup when a step ends" {
    cluster_start --nodes 1 --cgroup --conf SlurmdDebug=debug2
    salloc --quiet sh -c 'for i in $(seq 20); do srun --mesh true; done' </dev/null
    srun sh -c 'sleep 600 <&- >&- 2>&- & echo $! >left'
    wait_for grep "process $(<left) .* signal 9" "$CLUSTER_DIR/log/n1.log"
    run -1 grep -P "process (?!$(<left) )\d+ .* signal 9" "$CLUSTER_DIR/log/n1.log"
}

@test "a crash is named, and the mesh restarts" {
    run -0 srun --mesh-on-failure=restart -N2 sh -c '[ $MESH_ATTEMPT = 1 ] && exit
        [ $MESH_RANK = 1 ] && kill -KILL $$; exec sleep 600'
    contains "$output" "rank 1 on n2 failed first"
}
