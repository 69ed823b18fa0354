#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# Nodes that freeze, die or are cut off.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154

load helpers
load meshes

# launched COUNT: so many ranks have printed "up". Losing a node any earlier may fail Slurm's launch.
launched() {
    equal "$(grep -cx up out)" "$1"
}

# agents_are_stopped RANK...
agents_are_stopped() {
    local rank
    for rank; do
        equal "$(ps -o state= -p "$(agent_pid "$JOB" "$rank")")" T || return
    done
}

@test "a frozen node is named, and under abort srun does not wait for it" {
    cluster_start --nodes 3
    start_mesh --mesh=m --mesh-lost=3s --mesh-on-failure=abort -N3 sh -c 'echo up; exec sleep 600'
    wait_for launched 3
    node_freeze n2
    srun_returns 1
    contains "$(<err)" "mesh m: lost n2 with rank 1"
    mesh_has "$JOB" '[.ranks, (.verdict | .kind, .culprit, .nodes)]' '[{"Stopped":"0,2","Timeout":"1"},"node-loss","1","n2"]'
    # Ranks that change at the same moment share an event.
    equal "$(smesh events "$JOB" --json | jq -r 'select(.ranks | IN("1", "0-1", "1-2", "0-2")) | .status' | xargs)" \
        "Running Unknown Timeout"
}

@test "a killed slurmstepd is a lost node at once" {
    cluster_start --nodes 2
    start_mesh --mesh-lost=10m -N2 sh -c "echo up; $STAY"
    wait_for launched 2
    kill -KILL "$(stepd_pid "$JOB" 1)"
    wait_for mesh_has "$JOB" '[.ranks, (.verdict | .kind, .nodes, .cause)]' \
        '[{"Running":"0","Timeout":"1"},"node-loss","n2","its slurmstepd died"]'
    touch go
}

@test "under warn, the ranks of a node that was cut off run on and are Running again" {
    need_network
    cluster_start --nodes 2 --network
    start_mesh --mesh-lost=3s -N2 sh -c "$STAY; echo done"
    node_partition n2
    wait_for mesh_has "$JOB" '[.ranks, .verdict.kind]' '[{"Running":"0","Timeout":"1"},"node-loss"]'
    node_heal n2
    wait_for mesh_has "$JOB" '[.ranks, .verdict]' '[{"Running":"0-1"},null]'
    touch go
    srun_returns 0
    equal "$(xargs <out)" "done done"
    contains "$(<err)" "the verdict is withdrawn"
}

@test "nodes that stopped their ranks are lost, though they are back before the controller gives up" {
    need_network
    cluster_start --nodes 3 --network
    start_mesh --mesh-lost=8s --mesh-on-failure=restart -N3 sh -c '[ $MESH_ATTEMPT = 1 ] || exec sleep 600'
    wait_for programs_run "$JOB"
    local held rank1 rank2
    mapfile -t held < <(controller_pid "$JOB" && our_pids 'smesh-(helper mesh|launcher)')
    read -r rank1 rank2 < <(mesh_field "$JOB" '[.details[1, 2].pid] | join(" ")')
    kill -STOP "${held[@]}" # so that the controller's time does not run
    node_partition n2
    node_partition n3
    wait_for "is_gone $rank1 && is_gone $rank2"
    node_heal n2
    node_heal n3
    kill -CONT "${held[@]}"
    wait_for is_gone "$SRUN"
    srun_returns 0
    mesh_has "$JOB" '.attempts[0].verdict | [.kind, .nodes]' '["node-loss","n2,n3"]'
}

@test "a stopped controller blames no node, and is replaced" {
    cluster_start --nodes 2
    start_mesh --mesh-lost=12s --mesh-on-failure=restart -N2 sh -c "$STAY; echo \$MESH_ATTEMPT"
    kill -STOP "$(controller_pid "$JOB")"
    wait_for grep "controller died" err
    wait_for mesh_has "$JOB" .ranks '{"Running":"0-1"}'
    touch go
    srun_returns 0
    equal "$(xargs <out)" "0 0"
}

@test "a node that finishes while no controller listens is not lost" {
    cluster_start --nodes 2
    start_mesh --mesh-lost=4s --mesh-on-failure=abort -N2 \
        sh -c 'echo up; until [ -e "go$SLURM_PROCID" ]; do sleep 0.05; done'
    wait_for launched 2
    local controller agent clients
    controller=$(controller_pid "$JOB") agent=$(agent_pid "$JOB" 1)
    mapfile -t clients < <(our_pids 'smesh-helper mesh')
    kill -STOP "${clients[@]}"
    kill -KILL "$controller"
    touch go1
    wait_for is_gone "$agent"
    kill -CONT "${clients[@]}"
    wait_for grep "ended there while no controller was listening" err
    wait_for mesh_has "$JOB" '[.ranks, .verdict]' '[{"Running":"0","Unknown":"1"},null]'
    touch go0
    srun_returns 0
}

@test "no rank is stopped between a stopped controller's death and the start of the next" {
    cluster_start --nodes 1
    start_mesh --mesh-lost=4s --mesh-on-failure=restart sh -c "$STAY; echo \$MESH_ATTEMPT"
    local controller rank clients
    controller=$(controller_pid "$JOB") rank=$(mesh_field "$JOB" .details[0].pid)
    mapfile -t clients < <(our_pids 'smesh-(helper mesh|launcher)')
    kill -STOP "${clients[@]}" "$controller"
    wait_for "ss -Hltnp | grep -F pid=$controller, | grep -E '^LISTEN +[1-9]'" # the agent is back
    kill -KILL "$controller"
    run ! wait_for -t 4 is_gone "$rank"
    kill -CONT "${clients[@]}"
    wait_for grep "controller died" err
    touch go
    srun_returns 0
    equal "$(<out)" 0
}

@test "a suspended job has no lost node and misses no watchdog" {
    need_root
    cluster_start --nodes 2
    start_mesh --mesh-lost=4s --mesh-watchdog=5s --mesh-on-failure=restart -N2 sh -c \
        'until [ -e go ]; do smesh notify WATCHDOG=1; sleep 0.1; done; echo $MESH_ATTEMPT'
    scontrol suspend "$JOB"
    wait_for agents_are_stopped 0 1
    # Suspended again at once, the agents have not yet found their way back to the controller.
    run -1 smesh wait "$JOB" --for=Stopped --timeout=3s
    scontrol resume "$JOB"
    scontrol suspend "$JOB"
    wait_for agents_are_stopped 0 1
    run -1 smesh wait "$JOB" --for=Stopped --timeout=6s
    scontrol resume "$JOB"
    touch go
    srun_returns 0
    equal "$(xargs <out) $(<err)" "0 0 "
}

@test "a job whose SIGSTOP comes long after its SIGTSTP misses no watchdog" {
    need_long
    cluster_start --nodes 1
    start_mesh --mesh-watchdog=5s --mesh-on-failure=abort sh -c \
        'until [ -e go ]; do smesh notify WATCHDOG=1; sleep 0.1; done'
    wait_for programs_run "$JOB"
    scancel --signal=TSTP "$JOB"
    run -1 smesh wait "$JOB" --for=Stopped --timeout=13s
    scancel --signal=CONT "$JOB"
    touch go
    srun_returns 0
    lacks "$(<err)" "mesh 0"
}

@test "a node that dies while the job is suspended is lost after the resume" {
    need_root
    cluster_start --nodes 2
    start_mesh --mesh-lost=4s --mesh-on-failure=abort -N2 sh -c 'echo up; exec sleep 600'
    wait_for launched 2
    scontrol suspend "$JOB"
    wait_for agents_are_stopped 0 1
    node_kill n2
    scontrol resume "$JOB"
    wait_for mesh_has "$JOB" '.verdict | [.kind, .nodes]' '["node-loss","n2"]'
}
