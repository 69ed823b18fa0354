#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# A mesh leaves other jobs and steps alone: it signals none of their processes, and its variables do
# not reach them.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154

load helpers
load meshes

setup_file() {
    cluster_start --nodes 1
}

# Rank 0 submits a job whose script restores the rank's whole environment, as a workflow tool may.
write_submitter() {
    cat >other <<EOF
#!/bin/bash
source ./saved
exec sh -c 'touch other-runs; $STAY; echo survived'
EOF
    cat >rank <<'EOF'
#!/bin/bash
[ "$MESH_ATTEMPT" = 0 ] || exit 0
if [ "$MESH_RANK" = 0 ]; then
    export -p >saved
    sbatch --parsable -n1 --output=other.out other >other.id
    exec sleep 600
fi
until [ -e other-runs -a -s other.id -a -e "$1" ]; do sleep 0.05; done
exit 1
EOF
}

other_job_survives() {
    touch go
    wait_for job_is "$(<other.id)" COMPLETED
    equal "$(<other.out)" survived
    rm go other-runs other.id
}

@test "a job that a rank submitted outlives an abort, a restart and smesh stop" {
    write_submitter
    run -1 srun --mesh-on-failure=abort -n2 bash rank rank
    other_job_survives
    run -0 srun --mesh-on-failure=restart -n2 bash rank rank
    other_job_survives
    start_mesh --mesh -n2 bash rank never
    wait_for test -e other-runs -a -s other.id
    smesh stop "$JOB" --all
    srun_returns 143
    other_job_survives
}

@test "under proctrack/cgroup a rank's daemon is stopped with it, and its job is not" {
    need_cgroup
    cluster_start --nodes 1 --cgroup
    write_submitter
    run -1 srun --mesh-on-failure=abort -n2 bash rank rank
    other_job_survives
    start_mesh --mesh=m -n2 sh -c '(setsid sleep 600 <&- >/dev/null 2>&1 & echo $! >daemon$MESH_RANK); exec sleep 600'
    wait_for test -s daemon0 -a -s daemon1
    smesh stop "$JOB" --name=m --ranks=0
    wait_for is_gone "$(<daemon0)"
    run ! is_gone "$(<daemon1)"
}

# Prints the names of the variables that the commands in a job see, when a rank of `srun
# ARGUMENT...` has submitted it.
names_in_submitted_job() {
    srun --quiet "$@" sbatch --quiet --wait --output=names --wrap 'env; srun env' &&
        without_waiting <names | sed -n 's/^\([A-Za-z_0-9]*\)=.*/\1/p' | sort -u
}

@test "a job that a rank submits has the variables that it has under plain srun" {
    local plain
    plain=$(names_in_submitted_job)
    contains "$plain" SLURM_STEP_ID
    equal "$(names_in_submitted_job --mesh)" "$plain"
    equal "$(names_in_submitted_job --mesh-env=torch --mesh-shape=dp=1 --mesh-watchdog=1h --mesh-ttl=1h)" "$plain"
}

@test "what the user or the rank set does reach a submitted job and an inner step" {
    MASTER_ADDR=mine MESH_FILE=wing.msh run -0 srun --mesh-env=torch sh -c 'export MASTER_PORT=1234
        show='\''echo "$MASTER_ADDR:$MASTER_PORT $MESH_FILE [$RANK$MESH_RANK$MESH_NAME$NOTIFY_SOCKET]"'\''
        srun --overlap sh -c "$show"; salloc --quiet sh -c "$show"'
    equal "$output" $'mine:1234 wing.msh []\nmine:1234 wing.msh []'
}

@test "libsmesh disregards a mesh's variables in another job" {
    cat >tasks <<EOF
source ./saved
exec "$PYTHON" -c 'import smesh; smesh.progress("x"); print(smesh.rank(), smesh.size())'
EOF
    srun --mesh bash -c 'export -p | grep -E " (MESH_|NOTIFY_)" >saved'
    run -0 srun -n2 bash tasks
    equal "$(sort <<<"$output" | xargs)" "0 2 1 2"
}

@test "a script's own MESH_NAME and MESH_SIZE are kept, and libsmesh still has the right size" {
    MESH_NAME=wing MESH_SIZE=128 run -0 srun --mesh -n2 "$PYTHON" -c 'import os, smesh
smesh.barrier()
os.write(1, "{MESH_NAME} {MESH_SIZE} {0}\n".format(smesh.size(), **os.environ).encode())'
    equal "$output" $'wing 128 2\nwing 128 2'
}

@test "a task epilog is no rank" {
    printf '#!/bin/sh\necho "$MESH_NAME[$MESH_RANK$NOTIFY_SOCKET]" >>%s/seen\n' "$PWD" >epilog
    chmod +x epilog
    run -0 srun --mesh=m -n2 --task-epilog="$PWD/epilog" printenv MESH_RANK
    equal "$(sort <<<"$output" | xargs)" "0 1"
    wait_for 'equal "$(xargs <seen)" "m[] m[]"'
}
