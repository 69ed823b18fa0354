# SPDX-License-Identifier: GPL-2.0-or-later
# What becomes of a job's record after a power cut, under pruning, and while its file system hangs.
# shellcheck disable=SC2016,SC2030,SC2031

load helpers
load meshes
load ../crash/crash

setup_file() {
    cluster_start --nodes 2
}

setup() {
    test_setup
    export SMESH_STATE_DIR=$PWD/d/state
    mkdir d
}

use_crashtest() {
    export PATH=$WORK/bin:$PATH
    [[ -e $WORK/crashtest-works ]] || need_crashtest "$WORK/bin"
    touch "$WORK/crashtest-works"
}

use_writer() {
    use_crashtest
    [[ -x $WORK/bin/record_writer ]] ||
        compile record_writer.c -O0 -Wno-format-truncation \
            "$SOURCE_DIR"/common/{record/{prune,record,state_directory},os/{file,path},wire/field,status/rankset}.c \
            "$SOURCE_DIR"/common/text/{error,sanitize,text,units}.c -ljansson -lm
    EVERY=--every=$([[ ${SANDBOX_LONG:-} ]] && echo 1 || echo 11)
}

# What the writer has said is committed is there, and no document is torn.
check_commits() {
    local record=d/state/c/7.0 said file
    said=$(tail -n 1 "$CRASH_OUTPUT")
    for file in "$record"/*.json; do
        [[ ! -e $file || $(<"$file") == '{"version":1,'*'}' ]] || return
    done
    [[ $CRASH_STATUS != 0 ]] || grep -q '"sealed":true' $record/job.json || return
    [[ -z $said ]] || { [[ -e $record/job.json ]] && grep -q "\"stage\":[$said-2]" $record/mesh-0.json &&
        grep -q "\"stage\":$said" $record/events.jsonl; }
}

# A record is whole or unlisted, and the next pruning leaves just the user's file.
check_pruning() {
    local record=d/state/c/7.0
    [[ ! -e $record/job.json || $CRASH_FAULT == cut* || $CRASH_FAULT == full ||
        -e $record/mesh-0.json && -e $record/events.jsonl ]] || return
    record_writer prune && [[ $(ls -A $record) == notes ]]
}

# A FIFO in place of job.json holds up every read and write of the record until it is opened.
hang_record() {
    RECORD=$SMESH_STATE_DIR/$CLUSTER_NAME/$1.0
    mkdir -p "$RECORD"
    mkfifo "$RECORD/fifo"
    mv "$RECORD/fifo" "$RECORD/job.json"
}

@test "what is committed survives every fault of the file system" {
    use_writer
    export -f check_commits
    run -0 crashtest "$EVERY" --check=check_commits d record_writer
    echo "# $output" >&3
}

@test "pruning that is cut short anywhere is finished by the next" {
    use_writer
    record_writer
    echo mine >d/state/c/7.0/notes
    export -f check_pruning
    run -0 crashtest "$EVERY" --check=check_pruning d record_writer prune
    echo "# $output" >&3
}

@test "a verdict and the job's end survive a power cut" {
    use_crashtest
    run -0 crashtest --fault=cut --at=1000000 --check='cp -r d after' \
        d sh -c '! srun --mesh -n2 sh -c "exit \$((MESH_RANK * 3))"'
    export SMESH_STATE_DIR=$PWD/after/state
    wait_for job_is "$(last_job)" FAILED
    mesh_has "$(last_job)" '[.state, .verdict.culprit]' '["finished","1"]'
    contains "$(smesh events "$(last_job)")" "failed first"
    jq -e .sealed "$SMESH_STATE_DIR/$CLUSTER_NAME/$(last_job).0/job.json"
}

@test "pruning removes only what a controller wrote" {
    local folder=$SMESH_STATE_DIR/$CLUSTER_NAME
    mkdir -p "$folder"/{4.0,5.0,6.0} elsewhere
    for old in "$folder"/{4.0,5.0} elsewhere; do
        cp "$SOURCE_DIR"/tests/samples/record-1/4217.0/* "$old"
    done
    touch "$folder"/4.0/{stacks-0-1.json,pool.jsonl,job.json.smesh-draft-a1b2c3}
    touch "$folder"/5.0/{notes.txt,mesh-0.json.backup,mesh-best.json}
    echo '{"version": 1, "mine": true}' >"$folder/6.0/job.json"
    ln -s "$PWD/elsewhere" "$folder/7.0"
    touch -h -d '31 days ago' "$folder"/* elsewhere
    start_mesh --mesh sh -c "$STAY"
    wait_for "test ! -e $folder/4.0 && ! ls $folder/5.0 | grep job.json"
    touch go
    srun_returns 0
    wait_for controller_is_gone "$JOB"
    equal "$(cd "$folder/5.0" && echo *)" "mesh-0.json.backup mesh-best.json notes.txt"
    equal "$(ls "$folder/6.0")" job.json
    diff -r elsewhere "$SOURCE_DIR/tests/samples/record-1/4217.0"
}

@test "with a record that hangs from the start there are verdicts, restarts, leases and an end" {
    export -f hang_record
    run -0 salloc -Q -N2 bash -ec 'hang_record $SLURM_JOB_ID
        srun --mesh-on-failure=restart sh -c "[ \$MESH_RANK\$MESH_ATTEMPT != 10 ] || exit 3"
        srun --mesh-bundles=cpu=1 echo leased'
    contains "$output" "rank 1 on n2 failed first"
    contains "$output" leased
    lacks "$output" untracked
    equal "$(grep -c "the state folder's file system does not answer" <<<"$output")" 1
    wait_for controller_is_gone "$(last_job)"
    [[ -z $(find /dev/shm -name "slurm-mesh.*.$CLUSTER_NAME.$(last_job).*") ]]
}

@test "suspects that cannot be read hold up neither srun nor sbatch" {
    mkdir -p "$SMESH_STATE_DIR/$CLUSTER_NAME"
    mkfifo "$SMESH_STATE_DIR/$CLUSTER_NAME/suspects"
    run -0 timeout 60 srun --mesh touch ran
    equal "$output" "mesh: the state folder does not answer, so suspect nodes are not avoided"
    [[ -e ran ]]
    run -0 timeout 60 sbatch --mesh --wrap true
    contains "$output" "suspect nodes are not avoided"
}

@test "a record that was slow to open gets all that happened meanwhile" {
    JOB=$(sbatch --parsable -o out --wrap "$STAY; srun --mesh false; touch ran; sleep 600")
    hang_record "$JOB"
    touch go
    wait_for test -e ran
    exec 5<>"$RECORD/job.json"
    rm "$RECORD/job.json"
    exec 5>&-
    wait_for "jq -e '.verdict.culprit == \"0\"' $RECORD/mesh-0.json"
}

@test "a record that begins to hang holds up no verdict and no end" {
    start_mesh --mesh -N2 sh -c "$STAY; exit \$((MESH_RANK * 3))"
    wait_for test -e "$SMESH_STATE_DIR/$CLUSTER_NAME/$JOB.0/mesh-0.json"
    hang_record "$JOB"
    touch go
    srun_returns 3
    contains "$(<err)" "rank 1 on n2 failed first"
    wait_for controller_is_gone "$JOB"
}

@test "the epoch rises even if the record is lost" {
    start_mesh --mesh-on-failure=restart sh -c "$STAY"
    for epoch in 2 3; do
        wait_for "jq -e .resume $SMESH_STATE_DIR/$CLUSTER_NAME/$JOB.0/mesh-0.json"
        controller=$(controller_pid "$JOB")
        kill -STOP "$controller"
        wait_for rm -rf "$SMESH_STATE_DIR"
        kill -KILL "$controller"
        wait_for "jq -e '.epoch == $epoch' $SMESH_STATE_DIR/$CLUSTER_NAME/$JOB.0/job.json"
    done
    touch go
    srun_returns 0
}
