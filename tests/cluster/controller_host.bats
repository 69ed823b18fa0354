#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# On which host the controller runs, and when it exits. Each node has its own network and host name.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154

load helpers
load meshes

setup_file() {
    need_network
    cluster_start --nodes 3 --network
}

runs_on() {
    equal "$(readlink "/proc/$(controller_pid "$1")/ns/net")" "$(on_host "$2" readlink /proc/self/ns/net)"
}

@test "under srun alone it runs on srun's host, is found from another host, and exits with the job" {
    start_mesh --mesh -N3 sh -c "$STAY"
    runs_on "$JOB" login
    contains "$(SMESH_STATE_DIR=/nonexistent on_host n3 smesh status "$JOB")" "Running  3"
    touch go
    srun_returns 0
    wait_for controller_is_gone "$JOB"
}

@test "under sbatch one runs on the batch host for all meshes, and is found with no shared directory" {
    local job first
    job=$(sbatch --parsable -w n2,n3 --wrap "srun --mesh=a true; srun --mesh=b sh -c '$STAY'")
    SMESH_STATE_DIR=/nonexistent smesh wait "$job" --name=b --for=Running --timeout=60s
    runs_on "$job" n2
    first=$(controller_pid "$job")
    equal "$(SMESH_STATE_DIR=/nonexistent smesh list --noheader --parsable2 | cut -d'|' -f2,6 | xargs)" "a|finished b|running"
    touch go
    wait_for job_is "$job" COMPLETED
    wait_for is_gone "$first"
}

@test "smesh that cannot reach the controller says so, and does not present the record as live" {
    local job
    job=$(sbatch --parsable -w n2 --wrap "srun --mesh sh -c '$STAY'")
    smesh wait "$job" --for=Running --timeout=60s
    run -0 smesh status "$job"
    lacks "$output" "cannot be reached"
    wait_for "ls $CLUSTER_DIR/state/*/*/$job.0/mesh-0.json"
    node_partition n2
    run smesh status "$job"
    node_heal n2
    equal "$status" 0
    contains "$output" "the controller of job $job cannot be reached, so this is its record"
    touch go
    wait_for job_is "$job" COMPLETED
}

@test "under salloc it runs on salloc's host, also between meshes, and exits with salloc" {
    salloc --quiet -N2 sh -c "srun --mesh true; echo \$SLURM_JOB_ID >job; $STAY" 3>&- &
    wait_for test -s job
    runs_on "$(<job)" login
    touch go
    wait $!
    wait_for controller_is_gone "$(<job)"
}

@test "under salloc --no-shell it learns of the job's end from Slurm" {
    salloc --quiet --no-shell
    local job
    job=$(last_job)
    srun --jobid="$job" --mesh true
    runs_on "$job" login
    scancel "$job"
    wait_for -t 120 controller_is_gone "$job"
}

@test "an srun on another of the job's nodes finds the controller" {
    sbatch --wait -N2 --wrap 'srun --mesh=outer -N1 -n1 -r1 srun --overlap --mesh=inner -N1 -n1 printenv MESH_RANK >ranks'
    equal "$(sort ranks | xargs)" 0
    equal "$(smesh status "$(last_job)" --json | jq -c '[.meshes[].ranks]')" '[{"Stopped":"0"},{"Stopped":"0"}]'
    equal "$(smesh events "$(last_job)" --json | jq -sc 'map(.epoch) | unique')" '[1]'
}

@test "several sruns at once elect one controller" {
    sbatch --wait -n8 --wrap 'for i in 1 2 3 4 5 6 7 8; do srun --mesh -n1 --exact true & done; wait'
    equal "$(smesh events "$(last_job)" --json | jq -sc '[(map(.epoch) | unique), (map(select(.event == "end")) | length)]')" '[[1],8]'
}
