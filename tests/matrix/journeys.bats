#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# The common uses of a mesh, on the row of sites.txt that SITE names. The program is heat.c.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154

load ../cluster/helpers
load site

HEAT='exec heat --steps 3'
RESULT='4 ranks, 3 steps: heat 59.375'

setup_file() {
    site_start
}

setup() {
    test_setup
    OWNER=$(site_value user)
    job_shape 2
}

# No test may leave a process behind, or a node drained.
teardown() {
    [[ ${TEST_DIR:-} ]] || return 0
    node_thaw n2
    if [[ ${BATS_TEST_COMPLETED:-} ]]; then
        wait_for nothing_is_left && wait_for nodes_idle || return
    else
        echo "site $SITE: $SITE_ROW" && cat out
    fi
    test_teardown
}

all_ranks_run() {
    wait_for record_says .ranks '{"Running":"0-3"}'
    wait_for test -e up.0.0 -a -e up.0.1 -a -e up.0.2 -a -e up.0.3
}

# is_yes_if SETTING=VALUE COMMAND...: the command succeeds if and only if the site has that value.
is_yes_if() {
    local said=no found=no
    ! site_has "$1" || said=yes
    ! "${@:2}" || found=yes
    equal "$1: $found" "$1: $said"
}

@test "the site is what its row says" {
    launch 'cat /proc/self/cgroup; env; id -un; scontrol show job $SLURM_JOB_ID; squeue --steps' --mesh
    job_ends COMPLETED 0
    is_yes_if memory=cpu grep -q MinMemoryCPU=1000M out
    is_yes_if memory=node grep -qE 'MinMemoryNode=[24]000M' out
    is_yes_if job=part grep -q ' NumCPUs=4 ' out
    is_yes_if tracking=cgroup grep -q "/job_$JOB/step_" out
    is_yes_if affinity=yes grep -q ^SLURM_CPU_BIND_LIST= out
    is_yes_if contain=yes grep -q "$JOB.extern" "$CLUSTER_DIR/log/n1.log"
    is_yes_if slurmdbd=yes grep -qE 'Account=(project|root)' out
    is_yes_if mpi=pmix grep -q ^PMIX_RANK= out
    is_yes_if user=daemon grep -qx daemon out
    is_yes_if kill=yes grep -qE '^KillOnBadExit += (1|[Yy]es)' <(scontrol show config)
    is_yes_if private=yes grep -q '^PrivateData.*jobs' <(scontrol show config)
}

@test "a clean run prints its result, and nothing of ours" {
    launch "$HEAT" --mesh=m
    job_ends COMPLETED 0
    equal "$(without_waiting <out | grep -vE '^(salloc: .*[Jj]ob allocation|Submitted batch job)')" "$RESULT"
    record_says '[.state, .ranks, .verdict]' '["finished",{"Stopped":"0-3"},null]'
}

@test "a crash is named by a mesh that only watches" {
    FAULT=segfault:3:1 launch "$HEAT" --mesh=m
    wait_for grep 'rank 3 on n2 failed first' out
    # Unless the site ends the step, the other ranks wait for ever.
    site_has kill=yes || scancel --quiet "$JOB"
    wait_for nodes_idle
    record_says '.verdict | [.culprit, .nodes]' '["3","n2"]'
}

@test "a crash ends the job with the culprit's code, under abort" {
    FAULT=segfault:3:1 launch "$HEAT" --mesh=m --mesh-on-failure=abort
    job_ends FAILED 139
    contains "$output" "rank 3 on n2 failed first"
    record_says '[.ranks.Failed, .verdict.culprit]' '["3","3"]'
}

@test "a hang is named with its stack, and ended" {
    FAULT=sleep:2:1 launch "$HEAT" --mesh=m --mesh-hang=2s --mesh-on-hang=abort
    job_ends FAILED 124
    contains "$output" "for rank 2 on n2, which is blocked in fault_strike"
    record_says '.verdict | [.kind, .culprit]' '["hang","2"]'
}

@test "a killed rank restarts the program, which then succeeds" {
    FAULT=kill:1:1:0 launch "$HEAT" --mesh=m --mesh-on-failure=restart
    job_ends COMPLETED 0
    equal "$(grep -cxF "$RESULT" out)" 1
    equal "$(nodes_of 0), $(nodes_of 1)" "n1 n1 n2 n2, n1 n1 n2 n2"
    record_says '[.attempt, .attempts[0].verdict.culprit]' '[1,"1"]'
}

@test "bundles get CPUs of their own, and their ranks are one MPI world" {
    local cpus=3
    ! site_has job=part || cpus=1
    shape=() step=()
    ! site_has job=exclusive || shape=(--exclusive)
    launch 'echo "$SLURMD_NODENAME $MESH_ROLE $MESH_CPUS" >has.$MESH_RANK; '"$HEAT" --nodelist=n1,n2 \
        --mesh-bundles="2:role=large:cpu=$cpus+2:role=small:cpu=1" --mesh-strategy=spread
    job_ends COMPLETED 0
    contains "$output" "$RESULT"
    equal "$(cut -d' ' -f2 has.? | xargs)" "large large small small"
    equal "$(cut -d' ' -f1 has.? | sort | xargs)" "n1 n1 n2 n2"
    equal "$(while read -r node _ list; do scontrol show hostnames "$node-[$list]"; done < <(cat has.?) |
        sort -u | wc -l)" $((2 * cpus + 2))
}

@test "a cancelled job blames nobody, and is not restarted" {
    launch "$HEAT --step-seconds 600" --mesh=m --mesh-on-failure=restart
    all_ranks_run
    as_owner scancel "$JOB"
    job_ends CANCELLED
    wait_for nothing_is_left
    [[ ! -e up.1.0 ]]
    lacks "$(<out)" "failed first"
    record_says '[.attempt, .verdict, .ranks.Failed]' '[0,null,null]'
}

@test "a user other than root sees and stops their mesh, and another user cannot" {
    need_root
    OWNER=daemon
    launch "$HEAT --step-seconds 600" --mesh=m
    all_ranks_run
    contains "$(as_owner smesh list)" "$JOB"
    wait_for "as_owner squeue --noheader --jobs=$JOB --format=%k | grep -F 'mesh{m:Running=0-3}'"
    contains "$(as_owner smesh stacks "$JOB")" "main (heat.c:"
    run -1 as_user nobody smesh status "$JOB"
    run -1 as_user nobody smesh stop "$JOB" --all
    record_says .ranks '{"Running":"0-3"}'
    as_owner smesh stop "$JOB" --all
    wait_for record_says '[.ranks, .verdict]' '[{"Stopped":"0-3"},null]'
}

# Last, since it leaves n2 a suspect.
@test "a spare takes over from a node that freezes" {
    site_has launch=srun || job_shape 3
    launch "$HEAT"' --step-seconds $((MESH_ATTEMPT ? 0 : 600))' \
        --mesh=m --mesh-on-failure=restart --mesh-spares=1 --mesh-lost=5s --mesh-grace=1s
    all_ranks_run
    node_freeze n2
    wait_for test -e code
    node_thaw n2
    job_ends COMPLETED 0
    contains "$output" "n3 replaces n2"
    contains "$output" "$RESULT"
    equal "$(nodes_of 0), $(nodes_of 1)" "n1 n1 n2 n2, n1 n1 n3 n3"
    equal "$(as_owner smesh suspects --json | jq -c '[.suspects[].node]')" '["n2"]'
}
