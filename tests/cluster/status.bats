#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# What scontrol and smesh show of a mesh, live and after its job has gone.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154

load helpers
load meshes

setup_file() {
    cluster_start
}

@test "array elements and a requeued job have records of their own" {
    local job
    job=$(sbatch --parsable --wait --array=1-2 --mesh=same --wrap 'srun sh -c "exit \$((SLURM_ARRAY_TASK_ID - 1))"; true')
    mesh_has "${job}_1" .ranks '{"Stopped":"0"}'
    mesh_has "${job}_2" .ranks '{"Failed":"0"}'

    job=$(sbatch --parsable --mesh=same --wrap "srun sh -c '[ \"\$SLURM_RESTART_COUNT\" ] || $STAY'")
    smesh wait "$job" --for=Running --timeout=60s
    wait_for programs_run "$job"
    scontrol requeue "$job"
    wait_for job_is "$job" PENDING
    wait_for controller_is_gone "$job"
    run -1 smesh status "$job"
    contains "$output" "has no mesh yet"
    # slurmd refuses to launch a job in the second in which it ended the last run.
    wait_for "((EPOCHSECONDS > $EPOCHSECONDS))"
    scontrol update JobId="$job" StartTime=now
    wait_for -t 200 job_is "$job" COMPLETED
    equal "$(smesh status "$job" --json | jq -c '[.meshes[] | .state]')" '["finished"]'
    equal "$(smesh list --json | jq -c "[.meshes[] | select(.job == $job) | .state]")" '["aborted","finished"]'
}

@test "status shows ranges, ranks and JSON, and colour only on a terminal" {
    run -3 srun --mesh=m -N2 --ntasks-per-node=2 sh -c '[ $MESH_RANK != 1 ] || exit 3'
    local job
    job=$(last_job)
    run -0 smesh status "$job" --parsable2
    equal "$output" $'MESH|STATUS|COUNT|RANKS|MESSAGE\nm|Stopped|3|0,2-3|\nm|Failed|1|1|exit 3'
    run -0 smesh status "$job" --long --ranks=1,3 --noheader --parsable2
    equal "$(cut -d'|' -f2-4,9 <<<"$output" | xargs -d'\n')" "1|Failed|n1|exit 3 3|Stopped|n2|"
    equal "$(smesh status "$job" --json | jq -c '[.version, .job, (.meshes[0] | .name, .step, .attempt, .size, .state)]')" \
        "[1,$job,\"m\",0,0,4,\"finished\"]"
    lacks "$(smesh status "$job")" $'\e'
    need script
    contains "$(TERM=xterm NO_COLOR='' script -qec "smesh status $job" /dev/null)" $'\e[1;31mFailed'
}

@test "wait waits for a mesh that has not started, and gives up as soon as it must" {
    local job
    job=$(sbatch --parsable --hold -n2 --wrap "srun --mesh=late sh -c '$STAY; exit \$MESH_RANK'")
    run -1 smesh wait "$job" --for=Running --timeout=100ms
    contains "$output" "no such mesh has started"
    smesh wait "$job" --name=late --for=running 3>&- &
    scontrol release "$job"
    wait $!
    run -1 smesh wait "$job" --for=Stopped --idle=200ms
    contains "$output" "Running  2"
    touch go
    run -1 smesh wait "$job" --for=Stopped
    contains "$output" "they no longer can"
}

@test "events are followed to the job's end, and read the same from the record" {
    start_mesh --mesh=m -n1 sh -c "$STAY; exit 5"
    smesh events "$JOB" --follow --json >followed 3>&- &
    wait_for grep Running followed
    touch go
    wait $!
    equal "$(jq -r '.status // .event' followed | xargs)" "start Running Failed verdict end close"
    equal "$(smesh events "$JOB" --json)" "$(<followed)"
    contains "$(smesh events "$JOB")" "mesh m: Failed 0: exit 5"
}

@test "stop ends some ranks, a mesh, or all, and keeps the reason as text" {
    cat >script <<'EOF'
#!/bin/sh
for name in a b c; do srun --mesh=$name -n2 --exact sleep 600 & done
wait
EOF
    local job name
    job=$(sbatch --parsable -n6 script)
    for name in a b c; do smesh wait "$job" --name=$name --for=Running --timeout=60s; done
    run -1 smesh stop "$job" --name=a --ranks=2
    contains "$output" "mesh a has no rank 2"
    smesh stop "$job" --name=a --ranks=1 --reason=$'one \e[31m"too" many\n'
    wait_for "smesh status $job --name=a --parsable2 | grep -Fx 'a|Stopped|1|1|one \"too\" many '"
    smesh stop "$job" --name=b --reason=enough
    smesh wait "$job" --name=b --for=Stopped --timeout=60s
    equal "$(smesh status "$job" --name=c --json | jq -c '.meshes[0].ranks')" '{"Running":"0-1"}'
    smesh stop "$job" --all --reason=done
    wait_for job_is "$job" COMPLETED
    equal "$(smesh status "$job" --json | jq -c '[.meshes[] | [.state, .ranks, .verdict]] | unique')" \
        '[["aborted",{"Stopped":"0-1"},null]]'
}

@test "update changes a live policy, and the same update twice is no change" {
    start_mesh --mesh=m -n2 sh -c "[ \$MESH_RANK = 0 ] && exec sleep 600; $STAY; exit 7"
    run -0 smesh update "$JOB" --name=m --hang=1h --on-failure=abort
    equal "$output" "mesh m: on-failure=abort hang=1h"
    run -0 smesh update "$JOB" --name=m --hang=60m --on-failure=abort
    equal "$output" "mesh m: no change"
    run -1 smesh update "$JOB" --on-failure=restart
    contains "$output" "give it to srun"
    touch go
    srun_returns 7
    equal "$(smesh events "$JOB" --json | grep -c '"update"')" 1
}

@test "wrong usage is exit 2, and says what to do" {
    local words
    for words in 'status' 'status x1' 'status 1 --ranks=3-1' 'status 1 --what' 'wait 1' 'wait 1 --for=Done' \
        'wait 1 --for=Running --timeout=5' 'stop 1' 'update 1' 'notify READY' 'frobnicate'; do
        # shellcheck disable=SC2086
        run -2 smesh $words
        equal "${#lines[@]}" 1
    done
    run -1 smesh status 999999
    contains "$output" "Slurm knows no job 999999"
    run -0 smesh --version
    contains "$output" slurm-mesh
    run -0 smesh wait --help
    contains "$output" --for=STATUS
}

@test "a record of format 1 opens whole, also with a line that a crash cut short" {
    export SMESH_STATE_DIR=$PWD/state
    mkdir state
    cp -R "$SOURCE_DIR/tests/samples/record-1" "state/$CLUSTER_NAME"
    mesh_has 4217 '[.ranks, .verdict.culprit, .verdict.stderr, .details[2].node, .details[3].coordinates]' \
        '[{"Stopped":"0-1,3","Failed":"2"},"2",["ValueError: no data"],"n2",{"dp":1,"tp":1}]'
    local events
    events=$(smesh events 4217)
    contains "$events" "Failed 2: exit 1: ValueError: no data"
    printf '{"time":17' >>"state/$CLUSTER_NAME/4217.0/events.jsonl"
    equal "$(smesh events 4217)" "$events"
}

@test "a controller takes over a live mesh from a record of format 1" {
    export SMESH_STATE_DIR=$PWD/state
    salloc --quiet --no-shell
    local job record
    job=$(last_job) record=state/$CLUSTER_NAME/$job.0
    srun --jobid="$job" --mesh true
    kill -KILL "$(controller_pid "$job")"
    wait_for controller_is_gone "$job"
    cp "$SOURCE_DIR/tests/samples/live-mesh-1.json" "$record/mesh-1.json"
    srun --jobid="$job" --mesh true
    smesh update "$job" --name=train --grace=1s
    equal "$(smesh status "$job" --name=train --long --json |
        jq -c '.meshes[0] | [.state, .settings.lost, .settings.grace, .ranks.Failed, .verdict.culprit, .details[1].pid]')" \
        '["running","1h","1s","1","1",26043]'
}

@test "records are private, and those older than keep= are removed" {
    export SMESH_STATE_DIR=$PWD/state
    srun --mesh true
    local old
    old=state/$CLUSTER_NAME/$(last_job).0
    equal "$(stat -c %a "state/$CLUSTER_NAME" "$old" | xargs)" "700 700"
    wait_for controller_is_gone "$(last_job)" # it seals the record after srun has returned
    touch -d '31 days ago' "$old"
    start_mesh --mesh sh -c "$STAY"
    wait_for test ! -e "$old"
    [[ -d state/$CLUSTER_NAME/$JOB.0 ]]
}

@test "the record of a job that is quiet for longer than keep= is not removed" {
    cluster_start --nodes 1 --plugin-args keep=8s
    export SMESH_STATE_DIR=$PWD/state
    start_mesh --mesh sh -c "$STAY"
    local record=state/$CLUSTER_NAME/$JOB.0
    wait_for "jq -e .ranks.Running $record/mesh-0.json"
    touch -d '1 hour ago' "$record"
    wait_for "find $record -maxdepth 0 -mmin -1 | grep ."
}

@test "an MPI program runs as a mesh" {
    need_mpi
    compile_mpi contrib/examples/heat.c
    run -0 srun --mesh --mpi=pmi2 -N2 -n4 heat
    equal "$output" "$(srun --mpi=pmi2 -N2 -n4 heat)"
    contains "$output" "4 ranks"
}

@test "a PyTorch DDP program needs no torchrun" {
    need_torch
    use_examples
    run -0 srun --mesh-env=torch -N2 "$PYTHON" "$EXAMPLES/train.py" --steps 3
    contains "$output" "2 ranks, 3 steps"
    mesh_has "$(last_job)" .ranks '{"Stopped":"0-1"}'
}

@test "under cgroups the controller outlives each step, and writes the last Comment before the job's is emptied" {
    need_cgroup
    cluster_start --nodes 1 --cgroup
    sbatch --wait --wrap 'for i in $(seq 8); do srun --mesh=m$i true; done'
    equal "$(smesh events "$(last_job)" --json | jq -sc 'map(.epoch) | unique')" '[1]'
    contains "$(job_comment "$(last_job)")" 'mesh{m8:Stopped=0}'
    wait_for controller_is_gone "$(last_job)"
}
