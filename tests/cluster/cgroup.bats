#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# Slurm's signals where cgroups track a step, and reach only what is in its group.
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

ranks_are() {
    equal "$(<"$FREEZER$(group_of "$(mesh_field "$JOB" .details[0].pid)")/freezer.state")" "$1"
}

nobody_is_blamed() {
    wait "$SRUN" || true
    mesh_has "$JOB" '[.ranks, .verdict, .abort.by]' '[{"Stopped":"0-1"},null,"slurm"]'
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

@test "an agent that is started again hears of scancel too" {
    start_mesh --mesh -N2 sleep 600
    wait_for programs_run "$JOB"
    kill -KILL "$(agent_pid "$JOB" 1)"
    wait_for grep "agent on n2 died" err
    scancel "$JOB"
    nobody_is_blamed
}

@test "a suspended job does not hang, and has no lost node" {
    start_mesh --mesh-hang=3s --mesh-on-hang=abort --mesh-lost=4s --mesh-on-failure=abort -N2 \
        sh -c 'until [ -e go ]; do smesh notify WATCHDOG=1; sleep 0.1; done'
    wait_for programs_run "$JOB"
    scontrol suspend "$JOB"
    wait_for ranks_are FROZEN
    run -1 smesh wait "$JOB" --for=Stopped --timeout=8s
    scontrol resume "$JOB"
    touch go
    srun_returns 0
    equal "$(without_waiting <err)" ""
}

@test "scancel --signal=STOP holds the ranks, and their agent goes on, and joins them again" {
    start_mesh --mesh-lost=12s --mesh-on-failure=abort -N2 sleep 600
    wait_for programs_run "$JOB"
    local agent
    agent=$(agent_pid "$JOB" 0)
    scancel --signal=STOP "$JOB"
    wait_for ranks_are FROZEN
    wait_for '! agent_is_with_rank 0 && ! agent_is_with_rank 1'
    scancel --signal=CONT "$JOB"
    wait_for 'agent_is_with_rank 0 && agent_is_with_rank 1'
    equal "$(agent_pid "$JOB" 0)" "$agent"
    scancel "$JOB"
    nobody_is_blamed
}

@test "a crash is named, and the mesh restarts" {
    run -0 srun --mesh-on-failure=restart -N2 sh -c '[ $MESH_ATTEMPT = 1 ] && exit
        [ $RANK = 1 ] && kill -KILL $$; exec sleep 600'
    contains "$output" "rank 1 on n2 failed first"
}
