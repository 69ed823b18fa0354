#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# The job's state and the verdict after a run that was aborted, interrupted or signalled.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154

load helpers
load meshes

setup_file() {
    cluster_start --nodes 2
}

# Ranks run this to answer SIGTERM as programs that save their work do.
SAVES='trap "echo saved; exit 0" TERM; exec 4<> <(:); : >ready$MESH_RANK; while :; do read -rt 1 -u4; done'

job_failed_with() {
    wait_for job_is "$1" FAILED
    contains "$(scontrol show job "$1")" " ExitCode=$2:0"
}

@test "a job that is aborted for a deadline has failed though its ranks exit 0, and afterok does not run" {
    start_mesh --mesh=m --mesh-watchdog=1h --mesh-on-failure=abort -N2 bash -c "$SAVES"
    wait_for test -e ready0 -a -e ready1
    local next
    next=$(sbatch --parsable --dependency="afterok:$JOB" --kill-on-invalid-dep=yes --wrap true)
    smesh update "$JOB" --name=m --watchdog=100ms
    srun_returns 124
    equal "$(xargs <out)" "saved saved"
    contains "$(<err)" "mesh m: all 2 live ranks"
    job_failed_with "$JOB" 124
    wait_for job_is "$next" CANCELLED
}

@test "a job that a rank aborts has failed, and no output is lost to a slow reader" {
    cat >rank.py <<'EOF'
import os, signal, time, smesh
signal.signal(signal.SIGTERM, lambda *_: (open("ended", "w"), os._exit(0)))
os.write(1, (b"x" * 99 + b"\n") * 1500)
try:
    smesh.abort(5, "bad input")
except SystemExit:
    time.sleep(600)
EOF
    srun --mesh --input=none "$PYTHON" rank.py 2>err |
        { wait_for test -e ended && job_failed_with "$(last_job)" 5 && wc -l >count; }
    equal "$(<count)" 1500
}

@test "a job that smesh stop ends has failed, under srun and under sbatch" {
    start_mesh --mesh -n2 bash -c "$SAVES"
    wait_for test -e ready0 -a -e ready1
    smesh stop "$JOB" --all
    srun_returns 143
    job_failed_with "$JOB" 143
    rm ready?
    JOB=$(SAVES=$SAVES sbatch --parsable --mesh --wrap 'srun bash -c "$SAVES"')
    wait_for test -e ready0
    smesh stop "$JOB" --all
    job_failed_with "$JOB" 143
}

@test "a mesh that is aborted inside a rank does not end the job" {
    SAVES=$SAVES start_mesh --mesh=outer sh -c 'srun --overlap --mesh=inner bash -c "$SAVES"; echo "inner: $?"'
    wait_for test -e ready0
    smesh stop "$JOB" --name=inner
    srun_returns 0
    contains "$(<out)" "inner: 143"
    wait_for job_is "$JOB" COMPLETED
}

@test "Ctrl-C blames nobody, however the ranks answer it" {
    local program
    for program in 'exec sleep 600' 'trap "exit 1" INT; sleep 600' \
        "exec $PYTHON -c 'import time; time.sleep(600)'"; do
        for _ in 1 2 3; do
            run -0 "$PYTHON" "$SOURCE_DIR/tests/cluster/programs/interrupt.py" 4 \
                srun --mesh -N2 -n4 sh -c "smesh wait --for=Running >/dev/null; echo up; $program"
            lacks "$output" "mesh 0: rank"
            wait_for mesh_has "$(last_job)" '.state == "running"' false
            mesh_has "$(last_job)" .verdict null
        done
    done
}

@test "Ctrl-C under --pty blames nobody, and the rank is not respawned" {
    local policy
    for policy in warn respawn; do
        run -0 "$PYTHON" "$SOURCE_DIR/tests/cluster/programs/interrupt.py" 1 \
            srun --mesh-on-failure=$policy --pty "$PYTHON" -c 'import os, time
if os.environ["MESH_ATTEMPT"] == "0":
    print("up")
    time.sleep(600)'
        lacks "$output" "mesh 0: rank"
        wait_for mesh_has "$(last_job)" '[.state, .verdict, .ranks]' '["aborted",null,{"Stopped":"0"}]'
    done
}

# fail_after_signal SIGNAL HANDLER COMMAND: the ranks survive the signal, and then rank 1 runs COMMAND.
fail_after_signal() {
    rm -f ready? go
    start_mesh --mesh-on-failure=restart -n2 bash -c '[ $MESH_ATTEMPT = 0 ] || exit 0
        trap "$1" $0; exec 4<> <(:); : >ready$MESH_RANK
        until [ -e go -a $MESH_RANK = 1 ]; do read -rt 0.05 -u4; done
        read -rt 1.5 -u4; eval "$2"' "$@"
    wait_for test -e ready0 -a -e ready1
    scancel --signal="$1" "$JOB"
    [[ -z $2 ]] || wait_for test -e "got$1"
    touch go
}

@test "a failure after a signal that the ranks survived gets a verdict and a restart" {
    fail_after_signal HUP '' 'exit 3'
    srun_returns 0
    contains "$(<err)" "rank 1 on n1 failed first"
    fail_after_signal TERM ': >gotTERM' 'echo "ValueError: no data" >&2; exit 1'
    srun_returns 0
    contains "$(<err)" "ValueError: no data"
    mesh_has "$JOB" .attempt 1
}

@test "a rank that Slurm's SIGUSR1 kills is neither blamed nor run again, but one that survived it is" {
    local policy
    for policy in restart respawn; do
        rm -f ready
        start_mesh --mesh-on-failure=$policy sh -c '[ $MESH_ATTEMPT = 0 ] || exit 0; : >ready; exec sleep 600'
        wait_for test -e ready
        scancel --signal=USR1 "$JOB"
        srun_returns 138
        wait_for mesh_has "$JOB" '[.verdict, .ranks]' '[null,{"Stopped":"0"}]'
    done
    fail_after_signal USR1 ': >gotUSR1' 'exit 3'
    srun_returns 0
    contains "$(<err)" "rank 1 on n1 failed first"
}

@test "an incarnation that began after a signal is respawned, however it ends" {
    start_mesh --mesh-on-failure=respawn bash -c 'trap ": >got" HUP; exec 4<> <(:); : >ready
        case $MESH_ATTEMPT in
        0) until [ -e got ]; do read -rt 0.05 -u4; done; read -rt 1.5 -u4; kill -SEGV $$ ;;
        1) exit 3 ;;
        esac'
    wait_for test -e ready
    scancel --signal=HUP "$JOB"
    srun_returns 0
}

@test "a rank that is slow to handle a signal and then exits 255 has not failed" {
    start_mesh --mesh bash -c 'trap "read -rt 2 -u4; exit 255" TERM; exec 4<> <(:); : >ready
        while :; do read -rt 1 -u4; done'
    wait_for test -e ready
    scancel "$JOB"
    wait "$SRUN" || true
    wait_for mesh_has "$JOB" '[.state, .ranks, .verdict]' '["aborted",{"Stopped":"0"},null]'
}
