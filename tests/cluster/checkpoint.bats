# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck disable=SC2016,SC2030,SC2031
# Checkpoints of several ranks. tests/unit/checkpoint*_test.c cover a single process.

[[ -z ${SANDBOX_LONG:-} ]] || export BATS_TEST_TIMEOUT=3600
load helpers

setup_file() {
    cluster_start --nodes 2
    # shellcheck disable=SC2046
    compile saver.c $(pkg-config --cflags --libs smesh)
    use_examples
}

mesh() {
    srun --mesh -N2 -n4 "$@"
}

states() {
    smesh checkpoint "$1" --json ckpt 2>/dev/null |
        jq -r '[.boundaries[] | "\(.boundary):\(.state)"] | join(" ")'
}

corrupt() {
    printf spoilt | dd of="$1" bs=1 seek=1000 conv=notrunc status=none
}

@test "a later job resumes from the last boundary, and two are kept" {
    run -0 mesh saver ckpt 5
    run -0 mesh saver ckpt 9
    equal "$output" "restored 5"
    equal "$(states verify)" "8:committed 9:committed"
    run -0 smesh checkpoint inspect ckpt --parsable2 --noheader
    contains "$output" "9|committed|0-3|4|256"
    run -0 smesh checkpoint inspect ckpt --states --parsable2
    contains "$output" "runs|growing|bytes|72|8"
}

@test "when one rank's part is damaged all fall back, and the user is told once" {
    mesh saver ckpt 5
    corrupt ckpt/boundary-5.1/rank-2-of-4
    run -1 smesh checkpoint verify ckpt
    contains "$output" "boundary-5.1/rank-2-of-4: its data does not match its checksum"
    contains "$output" "A restore gets boundary 4."

    run -0 mesh saver ckpt 6
    contains "$output" "restored 4"
    equal "$(grep -c 'boundary 5 of ckpt is damaged (rank 2: .*fall back to boundary 4' <<<"$output")" 1
    run -0 smesh checkpoint verify ckpt
    contains "$output" "aside-5.1 was set aside"
    equal "$(echo ckpt/aside-5.1/rank-*)" "$(echo ckpt/aside-5.1/rank-{0..3}-of-4)"
}

@test "all ranks wait for a part that is briefly missing" {
    mesh saver ckpt 5
    mv ckpt/boundary-5.1/rank-1-of-4 .
    mesh sh -c 'echo $$ >"pid.$MESH_RANK"; exec saver ckpt 5' >said &
    wait_for 'ls -l "/proc/$(cat pid.2)/fd" | grep boundary-5.1/rank-2'
    mv rank-1-of-4 ckpt/boundary-5.1
    wait $!
    equal "$(cat said)" "restored 5"
}

@test "verify reports corrupt early growth, and the next run repairs it" {
    mesh saver ckpt 5
    printf spoilt | dd of=ckpt/growth.1/rank-2-of-4 bs=1 seek=8 conv=notrunc status=none
    run -1 smesh checkpoint verify ckpt
    contains "$output" "growth.1/rank-2-of-4: its data does not match its checksum; its other copy"
    contains "$output" "A restore gets boundary 5."
    run -0 mesh saver ckpt 6
    contains "$output" "restored 5"
    run -0 smesh checkpoint verify ckpt
}

@test "a mesh restores from a read-only file system" {
    need_root
    unshare -m true || skip "cannot make a mount namespace here"
    mesh saver ckpt 5
    local read_only=(unshare -m sh -ec 'mount --bind -o ro ckpt ckpt; exec "$@"' -)
    run -0 mesh "${read_only[@]}" saver ckpt 5
    contains "$output" "restored 5"
    contains "$output" "can restore, but a save would fail: cannot write in ckpt: Read-only"
    mv ckpt full && mkdir ckpt
    run -1 mesh "${read_only[@]}" saver ckpt 5
    contains "$output" "cannot write in ckpt, which has no boundary to restore"
}

@test "a part that has gone missing is damage, and with no intact boundary nothing is overwritten" {
    mesh saver ckpt 5
    rm ckpt/boundary-5.1/rank-1-of-4
    equal "$(states inspect)" "4:committed 5:damaged"
    corrupt ckpt/boundary-4.1/rank-3-of-4
    run -1 mesh saver ckpt 6
    equal "$(grep -c '^saver: every boundary of ckpt is damaged (rank 3' <<<"$output")" 4
    equal "$(states verify)" "4:damaged 5:damaged"
}

@test "a boundary that a rank never saved is not committed" {
    mesh saver ckpt 5
    rm ckpt/boundary-5.1/{committed,rank-1-of-4}
    equal "$(states verify)" "4:committed 5:partial"
    run -0 mesh saver ckpt 5
    equal "$output" "restored 4"
}

@test "another mesh size, or one rank's other layout, is refused on all ranks" {
    mesh saver ckpt 2
    run -1 srun --mesh -n3 saver ckpt 3
    contains "$output" "saved by a mesh of size 4, and this one has size 3"
    run -1 mesh sh -c '[ "$MESH_RANK" != 3 ] || export SAVER_WORDS=9; exec saver ckpt 3'
    equal "$(grep -c "^saver: .*rank 3: .*'words' was saved with 65536 bytes, and has 72" <<<"$output")" 4
    equal "$(mesh saver ckpt 2)" "restored 2"
}

@test "ranks that do not share the folder, or are not a mesh, are refused" {
    run -1 mesh sh -c 'exec saver "$SLURMD_NODENAME" 1'
    contains "$output" "n2 is not the folder that rank 0 opened"
    run -1 srun -n2 saver ckpt 1
    contains "$output" "start them with srun --mesh"
    [[ ! -e ckpt ]]
}

@test "a second job can restore from the folder of a running job, and cannot write it" {
    SAVER_HOLD=3 mesh saver ckpt 5 &
    wait_for test -e holding
    run -0 mesh saver ckpt 2
    contains "$output" "restored 2"
    contains "$output" "can restore, but a save would fail: ckpt is in use by job"
    run -1 mesh saver ckpt 9
    contains "$output" "saver: ckpt is in use by job"
    contains "$(smesh checkpoint inspect ckpt)" "In use by job"
    touch go
    wait $!
    equal "$(states verify)" "4:committed 5:committed"
}

@test "a new attempt takes the folder, and the old one can then commit nothing" {
    export MESH_RUN=one-mesh
    MESH_ATTEMPT=0 SAVER_HOLD=3 saver ckpt 9 2>said &
    wait_for test -e holding
    MESH_ATTEMPT=1 run -0 saver ckpt 4
    equal "$output" "restored 2"
    touch go
    wait $! && false
    contains "$(cat said)" "a later attempt or job has taken it over"
    equal "$(states verify)" "3:committed 4:committed"
    MESH_ATTEMPT=0 run -1 saver ckpt 9
    contains "$output" "in use by a later attempt"
}

@test "a full disk is an error that the program sees, and the last checkpoint survives it" {
    unshare -rm true || skip "cannot make a mount namespace here"
    mkdir disk
    run -0 unshare -rm sh -ec '
        mount -t tmpfs -o size=1m none disk
        saver disk/ckpt 2
        head -c 850k /dev/zero >disk/filler
        ! saver disk/ckpt 9
        rm disk/filler
        saver disk/ckpt 3'
    contains "${lines[2]}" "boundary 3 was not saved in disk/ckpt"
    contains "${lines[2]}" "No space left on device"
    equal "${lines[3]}" "restored 2"
}

@test "smesh checkpoint says when it is given no checkpoint" {
    run -2 smesh checkpoint verify nowhere
    contains "$output" "No such file or directory"
    run -1 smesh checkpoint inspect .
    contains "$output" "holds no checkpoint"
    run -0 smesh checkpoint verify "$SOURCE_DIR/tests/samples/checkpoint-1"
    contains "$output" "A restore gets boundary 5."
}

@test "neither verify nor a restore sees damage in what a running job prunes" {
    saver ckpt 1000000 &
    wait_for smesh checkpoint verify ckpt
    local said
    said=$(for _ in {1..30}; do smesh checkpoint verify ckpt 2>&1 || true; saver ckpt 0 2>&1 || true; done)
    kill $!
    wait $! || equal $? 143
    contains "$said" "A restore gets"
    lacks "$said" damaged
    equal "$(grep -c '^restored [1-9]' <<<"$said")" 30
}

# The saver's exit 99 means that it restored wrong data.
kill_often() {
    local times=$1
    shift
    touch ckpt.floor
    for _ in $(seq "$times"); do
        SAVER_KILL=30000 run -137 "$@" saver ckpt 1000000
        lacks "$output" "the checkpoint is"
        lacks "$output" "damaged"
    done
    "$@" saver ckpt $(($(smesh checkpoint inspect --json ckpt 2>/dev/null | jq .newest) + 1))
    smesh checkpoint verify ckpt
}

@test "kills at random moments never tear or lose a lone process's checkpoint" {
    kill_often 60 env
}

@test "kills at random moments never tear, mix or lose a mesh's checkpoint" {
    kill_often 15 mesh --mesh-on-failure=abort
}

@test "1,000 kills at random moments never tear, mix or lose a checkpoint" {
    need_long
    kill_often 1000 mesh --mesh-on-failure=abort
}

# Runs an example undisturbed, and again with a random rank killed at a random step.
survives() {
    local expected kill=$((RANDOM % 2)):$((5 + RANDOM % 20))
    echo "the kill is at rank:step $kill"
    expected=$(srun --mesh -N2 "$@" calm 30)
    FAULT=kill:$kill:0 run -0 --separate-stderr srun --mesh-on-failure=restart -N2 "$@" ckpt 30
    # shellcheck disable=SC2154
    contains "$stderr" "resuming after step"
    contains "$expected" "30 steps"
    equal "$(grep ' steps' <<<"$output")" "$(grep ' steps' <<<"$expected")"
}

@test "the MPI example, killed and restarted, ends as if undisturbed" {
    need_mpi
    # shellcheck disable=SC2046
    compile_mpi contrib/examples/resume.c $(pkg-config --cflags --libs smesh)
    survives --mpi=pmi2 -n4 resume
}

@test "the PyTorch example, killed and restarted, ends as if undisturbed" {
    need_torch
    survives --mesh-env=torch -n2 "$PYTHON" "$EXAMPLES/resume.py"
}

@test "the PyTorch example also survives a kill on a current PyTorch" {
    need_long
    need_frameworks
    survives --mesh-env=torch -n2 "$FRAMEWORKS_PYTHON" "$EXAMPLES/resume.py"
}
