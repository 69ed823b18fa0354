# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck disable=SC2016,SC2154
load helpers
load lives

SPARE=(--mesh-on-failure=restart --mesh-spares=1 --mesh-grace=1s)

# Only for tests that have to wait it out, since a sound node or spare must answer within it too.
LOST=--mesh-lost=5s

setup_file() {
    cluster_start --nodes 4
    install_live
}

setup() {
    test_setup
    smesh suspects --clear
}

suspects() {
    smesh suspects --json "$@" | jq -r '[.suspects[] | .node + ":" + .evidence[0].kind] | join(" ")'
}

@test "a new job gets the spares on top, and inherited counts are reduced" {
    run -0 srun "${SPARE[@]}" -N2 -n4 sh -c 'live 0; squeue --noheader --jobs=$SLURM_JOB_ID --format=%N'
    equal "${lines[0]} $(nodes_of 0)" "n[1-3] n1 n1 n2 n2"
    rm up.*
    run -0 sbatch --parsable "${SPARE[@]}" -N4 -n8 -o out --wrap 'srun live 0'
    wait_for job_is "$output" COMPLETED
    equal "$(nodes_of 0 | wc -w) $(nodes_of 0 | xargs -n1 | sort -u | xargs)" "6 n1 n2 n3"
    equal "$(without_waiting <out)" ""
}

@test "a node on which the program fails is replaced, becomes a suspect, and then stands by" {
    local program='live 0; [ $SLURMD_NODENAME != n2 ]'
    run -0 srun "${SPARE[@]}" -N3 -n6 --distribution=cyclic sh -c "$program"
    contains "$output" "n4 replaces n2, where 2 attempts failed"
    equal "$(nodes_of 2)" "n1 n3 n4 n1 n3 n4"
    equal "$(suspects)" n2:followed
    contains "$(smesh suspects)" "failed on it 2 times, and not on n3"

    rm up.*
    run -0 srun "${SPARE[@]}" -N3 sh -c "$program"
    equal "$(echo up.*) $(nodes_of 0)" "up.0.0 up.0.1 up.0.2 n1 n3 n4"
    smesh suspects --clear
    equal "$(suspects --all)" ""
}

@test "a program that fails everywhere, or on one rank, or once, makes no suspects" {
    run -1 srun "${SPARE[@]}" --mesh-restarts=2 -N2 false
    wait_for nodes_idle
    run -1 srun "${SPARE[@]}" -N2 sh -c '[ $MESH_RANK != 1 ]'
    contains "$output" "n3 replaces n2"
    run -0 srun "${SPARE[@]}" -N2 sh -c '[ $MESH_ATTEMPT.$MESH_RANK != 0.1 ]'
    equal "$(suspects --all)" ""
}

@test "cut off, the ranks of the first node stop, and the next attempt has a new MASTER_ADDR" {
    need_network
    cluster_start --nodes 3 --network
    begin on_host login srun "${SPARE[@]}" --mesh-env=torch $LOST -N2 -n4 sh -c '
        [ $MESH_ATTEMPT = 0 ] || ! ps -o state= -p $(cut -d" " -f4 up.0.1) | grep -v Z || touch twice
        exec live 1'
    await_running 0 0-3
    node_partition n1
    finish
    [[ ! -e twice ]]
    equal "$status $(nodes_of 1)" "0 n2 n2 n3 n3"
    equal "$(fact master 0.3) $(fact master 1.3)" "$(host_address n1) $(host_address n2)"
    mesh_has "$JOB" '.attempts[0].verdict | [.kind, .nodes]' '["node-loss","n1"]'
    equal "$(suspects)" n1:lost
}

@test "a spare that is probed while the job is suspended is not taken for dead" {
    need_root
    printf '#!/bin/sh\n[ $SLURMD_NODENAME != n3 ] || { cd %q; : >probed; until [ -e go ]; do /bin/sleep 0.1; done; }\n' "$PWD" >prolog
    chmod +x prolog
    cluster_start --nodes 3 --conf "TaskProlog=$PWD/prolog"
    begin srun "${SPARE[@]}" $LOST -N2 live 1
    await_running 0 0-1
    node_kill n2
    wait_for test -e probed
    scontrol suspend "$JOB"
    run ! wait_for -t 6 grep "is dead" out
    touch go
    scontrol resume "$JOB"
    finish
    equal "$status $(nodes_of 1)" "0 n1 n3"
}

@test "a dead spare is passed over, no spare is used twice, and the shortage is named" {
    cluster_start --nodes 5
    begin srun "${SPARE[@]}" $LOST --mesh-spares=2 -N3 live 1
    await_running 0 0-2
    node_kill n2 n3 n4
    finish
    ((status != 0))
    contains "$output" "the spare n4 is dead"
    equal "$(grep -c 'n5 replaces' out)" 1
    contains "$output" "no restart: no spare is left to replace n3"
    equal "$(suspects)" "n2:lost n3:lost n4:lost"
}

@test "a node that is dead before the ranks start is replaced" {
    need_long # srun tries to reach it for 10 s
    cluster_start --nodes 3
    node_kill n2
    run -0 srun "${SPARE[@]}" $LOST -N2 live 1
    equal "$(nodes_of 1)" "n1 n3"
}

@test "a batch job outlives a node that Slurm marks down" {
    cluster_start --nodes 3
    printf '#!/bin/sh\n#SBATCH -N3 -o out %s\nsrun live 1\n' "${SPARE[*]} --mesh-lost=60s" >job
    sbatch job
    await_running 0 0-1
    scontrol update nodename=n2 state=down reason=test
    wait_for job_is "$JOB" COMPLETED
    equal "$(nodes_of 1)" "n1 n3"
}

@test "srun's own job outlives a spare that Slurm marks down" {
    cluster_start --nodes 3
    begin srun "${SPARE[@]}" -N2 live 1
    await_running 0 0-1
    scontrol update nodename=n3 state=down reason=test
    kill -SEGV "$(fact pid 0.1)"
    finish
    equal "$status $(nodes_of 1)" "0 n1 n2"
    wait_for job_is "$JOB" COMPLETED
}

@test "a job whose batch host is down does not linger" {
    cluster_start --nodes 3
    sbatch "${SPARE[@]}" $LOST --no-requeue -N3 -o out <<<$'#!/bin/sh\nsrun live 1'
    await_running 0 0-1
    wait_for 'node_pids n2 | xargs ps -o args= | grep "smesh-launcher sentry"'
    node_kill n1
    scontrol update nodename=n1 state=down reason=test
    wait_for '! job_is $JOB RUNNING'
}

@test "a job that may lack --no-kill is warned at the start" {
    run -0 salloc -N2 srun "${SPARE[@]}" true
    contains "$output" "unless this job has --no-kill"
    run -0 salloc -N2 --no-kill srun "${SPARE[@]}" true
    lacks "$output" "no-kill"
}

@test "a node that is lost under another policy is a suspect too" {
    cluster_start --nodes 2
    begin srun --mesh-on-failure=abort $LOST -N2 live 1
    await_running 0 0-1
    node_kill n2
    finish
    wait_for 'equal "$(suspects)" n2:lost'
}

@test "spares that cannot work are refused before launch" {
    run -1 salloc -N2 srun "${SPARE[@]}" --mesh-spares=2 live 0
    contains "$output" "leaves no node to work on"
    run -1 sbatch -N1 --mesh-spares=1 --wrap true
    contains "$output" "leaves no node to work on"
    run -1 salloc -N2 srun "${SPARE[@]}" -N2 live 0
    contains "$output" "ask for a job with 3"
    run -1 srun "${SPARE[@]}" -n8 live 0
    contains "$output" "add -N or --ntasks-per-node"
    run -1 srun --mesh-spares=1 --mesh-on-failure=respawn live 0
    contains "$output" "never moves a rank to a spare"
    [[ ! -e up.0.0 ]]
}

@test "a step that asks for all the job's nodes does without the spares that it inherits" {
    run -0 salloc -N2 --mesh-spares=1 --mesh-on-failure=restart srun -N2 printenv SLURMD_NODENAME
    contains "$output" "this step has no spares: its own -N or -n leaves no room"
    equal "$(grep -c '^n[0-9]$' <<<"$output")" 2
}
