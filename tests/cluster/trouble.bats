#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# When slurm-mesh or the site has a fault, tracking may be lost, but never the job.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154

load helpers
load meshes

setup_file() {
    cluster_start --nodes 2
}

# record_has JOB FILTER VALUE: the record lags a moment behind the controller.
record_has() {
    equal "$(jq -cr "$2" "$CLUSTER_DIR/state/$(id -un)/$CLUSTER_NAME/$1.0/mesh-0.json")" "$3"
}

@test "where a node lacks the plugin, its ranks run and are Unknown" {
    cluster_start --nodes 2 --no-plugin-on n2
    run -0 --separate-stderr srun --mesh -N2 --ntasks-per-node=2 printenv SLURM_PROCID
    equal "$(sort <<<"$output" | xargs)" "0 1 2 3"
    equal "$(grep -c '^mesh' <<<"$stderr")" 1
    contains "$stderr" "ranks 2-3 are Unknown: no agent reports from n2"
    mesh_has "$(last_job)" '[.ranks, .verdict]' '[{"Stopped":"0-1","Unknown":"2-3"},null]'
}

@test "a state directory that cannot be made is reported once, and live status still works" {
    touch file
    SMESH_STATE_DIR=$PWD/file/state run -0 salloc --quiet sh -c 'srun --mesh=a true; srun --mesh=b true; smesh list $SLURM_JOB_ID'
    equal "$(grep -c 'cannot use the state folder' <<<"$output")" 1
    equal "$(grep -c finished <<<"$output")" 2
}

@test "a full state directory is reported once" {
    need_root
    mkdir full
    unshare --mount true || skip "cannot make a mount namespace here"
    SMESH_STATE_DIR=$PWD/full unshare --mount sh -c 'mount -t tmpfs -o size=4k none full
        head -c 4096 /dev/zero >full/filler; srun --mesh -N2 sh -c "$0"' "$STAY" &>err 3>&- &
    wait_for grep 'No space left' err
    touch go
    wait $!
    equal "$(grep -c 'No space left' err)" 1
}

@test "a killed agent is started again, and its node is not lost" {
    start_mesh --mesh-on-failure=abort -N2 sh -c "echo before >&2; $STAY; echo after >&2"
    wait_for '(($(grep -c before err) == 2))'
    kill -KILL "$(agent_pid "$JOB" 1)"
    wait_for grep "agent on n2 died" err
    touch go
    srun_returns 0
    equal "$(without_waiting <err | sort | xargs)" \
        "after after before before mesh 0: the agent on n2 died and was started again; the ranks run on"
    mesh_has "$JOB" '[.ranks, .verdict]' '[{"Stopped":"0-1"},null]'
}

@test "scancel --signal=STOP holds the ranks, and their agent goes on" {
    # A shell whose child is stopped between vfork and exec never stops, so these ranks have none.
    mkfifo go0 go1
    start_mesh --mesh-lost=12s --mesh-on-failure=abort -N2 sh -c ': <go$MESH_RANK'
    wait_for programs_run "$JOB"
    local agent ranks
    agent=$(agent_pid "$JOB" 1) ranks=$(mesh_field "$JOB" '[.details[].pid] | join(",")')
    scancel --signal=STOP "$JOB"
    wait_for "[[ \$(ps -o state= -p $ranks | xargs) == 'T T' && \$(ps -o state= -p $agent) == S ]]"
    smesh stacks "$JOB"
    scancel --signal=CONT "$JOB"
    : >go0
    : >go1
    srun_returns 0
    lacks "$(<err)" "mesh 0"
}

@test "a stuck agent is replaced before its node counts as lost" {
    need_root
    start_mesh --mesh-lost=10s --mesh-on-failure=abort -N2 sh -c "$STAY"
    # PTRACE_ATTACH holds it until it is killed.
    "$PYTHON" -c 'import ctypes, os, sys
assert ctypes.CDLL(None).ptrace(16, int(sys.argv[1]), 0, 0) == 0
while os.WIFSTOPPED(os.wait()[1]): pass' "$(agent_pid "$JOB" 1)"
    wait_for grep "agent on n2 died" err
    touch go
    srun_returns 0
}

@test "agents that never finish cannot hold a step for the length of its grace" {
    start_mesh --mesh-grace=1d sh -c "$STAY"
    local stepd stopped
    stepd=$(stepd_pid "$JOB" 0)
    # With no controller to answer it and no smesh-helper to start one, each agent lives for 4 s.
    stopped=("$(controller_pid "$JOB")" "$(our_pids "smesh-helper mesh $JOB ")")
    kill -STOP "${stopped[@]}"
    touch go
    # Ten deaths that each came within a second would end the step too.
    wait_for "sleep 1.2; kill -KILL \$(pgrep -x -P $stepd smesh-agent); is_gone $stepd"
    kill -CONT "${stopped[@]}"
    srun_returns 0
}

@test "an agent that keeps dying leaves its ranks Unknown, and running" {
    start_mesh --mesh-lost=9s --mesh-on-failure=abort -N2 sh -c "$STAY; smesh notify READY=1 2>/dev/null; echo done"
    local stepd
    stepd=$(stepd_pid "$JOB" 1)
    wait_for "kill -KILL \$(pgrep -x -P $stepd smesh-agent); grep 'Slurm says that the step runs on' err"
    contains "$(<err)" "rank 1 is Unknown"
    mesh_has "$JOB" '[.ranks, .verdict]' '[{"Running":"0","Unknown":"1"},null]'
    touch go
    srun_returns 0
    equal "$(xargs <out)" "done done"
}

@test "a killed controller is started again, and knows what happened before and while it was away" {
    start_mesh --mesh=m -N2 -n3 sh -c "until [ -e go ] || [ -e go\$MESH_RANK ]; do sleep 0.05; done; exit \$MESH_RANK"
    touch go0
    wait_for mesh_has "$JOB" .ranks '{"Running":"1-2","Stopped":"0"}'
    local controller
    controller=$(controller_pid "$JOB")
    kill -STOP "$controller"
    touch go1
    kill -KILL "$controller"
    wait_for mesh_has "$JOB" '[.ranks, .verdict.culprit]' '[{"Running":"2","Stopped":"0","Failed":"1"},"1"]'
    wait_for grep 'failed first' err
    wait_for record_has "$JOB" .verdict.culprit 1
    kill -KILL "$(controller_pid "$JOB")"
    wait_for "smesh events $JOB --json | grep '\"epoch\": 3'"
    touch go
    srun_returns 2
    equal "$(grep -c 'controller died' err)" 1
    equal "$(grep -c 'rank 1 on n1 failed first' err)" 1
    mesh_has "$JOB" '[.state, .ranks, .verdict.culprit]' '["finished",{"Stopped":"0","Failed":"1-2"},"1"]'
}

# replace_controller JOB: kills it, and waits for the next.
replace_controller() {
    local old
    old=$(controller_pid "$1")
    kill -KILL "$old"
    wait_for "is_gone $old && controller_pid $1"
}

@test "a controller that has lost the record stops no rank" {
    start_mesh --mesh-on-failure=restart --mesh-lost=4s -N2 sh -c "$STAY; echo \$MESH_ATTEMPT"
    replace_controller "$JOB"
    smesh wait "$JOB" --for=Running --timeout=60s
    kill -STOP "$(controller_pid "$JOB")"
    rm -r "$CLUSTER_DIR/state/$(id -un)/$CLUSTER_NAME/$JOB.0"
    replace_controller "$JOB"
    wait_for mesh_has "$JOB" .ranks '{"Running":"0-1"}'
    touch go
    srun_returns 0
    equal "$(xargs <out)" "0 0"
}

@test "a respawned rank that was killed together with its agent does not stay Failed" {
    start_mesh --mesh-on-failure=respawn -N2 sh -c "echo \$\$ >pid.\$MESH_RANK.\$MESH_ATTEMPT; $STAY"
    wait_for test -s pid.1.0
    local pid
    pid=$(<pid.1.0)
    kill -KILL "$(pgrep -x -P "$(parent_of "$(parent_of "$pid")")" smesh-agent)" "$pid"
    wait_for test -s pid.1.1
    wait_for mesh_has "$JOB" '[.verdict.culprit, .ranks]' '["1",{"Running":"0-1"}]'
    touch go
    srun_returns 0
    mesh_has "$JOB" .ranks '{"Stopped":"0-1"}'
}

@test "srun's helper is started again when it is killed, and the verdict still comes" {
    start_mesh --mesh-on-failure=abort -N2 sh -c "[ \$MESH_RANK = 0 ] && exec sleep 600; $STAY; exit 9"
    kill -KILL "$(our_pids "smesh-helper mesh $JOB ")"
    touch go
    srun_returns 9
    contains "$(<err)" "rank 1 on n2 failed first"
}

@test "a record that its controller could not close shows no rank as running" {
    local job helper
    job=$(sbatch --parsable --wrap 'srun --mesh sleep 600')
    wait_for record_has "$job" .ranks.Running 0
    wait_for programs_run "$job"
    # In this order, since srun would start another helper, and that another controller.
    helper=$(our_pids "smesh-helper mesh $job ")
    kill -STOP "$helper"
    wait_for "ps -o state= -p $helper | grep T"
    kill -KILL "$(controller_pid "$job")" "$(parent_of "$helper")" "$helper"
    wait_for job_is "$job" FAILED
    wait_for controller_is_gone "$job"
    mesh_has "$job" '[.state, .ranks]' '["aborted",{"Unknown":"0"}]'
}

@test "garbage, an oversized frame and silent connections disturb nothing" {
    start_mesh --mesh -N2 sh -c "$STAY"
    local controller port
    controller=$(controller_pid "$JOB")
    port=$(ss -Hltnp | awk -v pid="pid=$controller," 'index($0, pid) { sub(/.*:/, "", $4); print $4 }')
    "$PYTHON" - "$port" "$JOB" <<'EOF'
import os, socket, subprocess, sys
def connect():
    return socket.create_connection(("127.0.0.1", int(sys.argv[1])), timeout=30)
silent = [connect() for _ in range(200)]
for junk in (b"GET / HTTP/1.0\r\n\r\n", b"\xff\xff\xff\xff", b"\0\0\0\x08MUNGE:x\0", b"\0\0\0\x40" + os.urandom(64)):
    with connect() as peer:
        peer.sendall(junk)
        assert len(peer.makefile("rb").read()) <= 52, "more than the greeting came"
subprocess.run(["smesh", "wait", sys.argv[2], "--for=Running", "--timeout=30s"], check=True)
EOF
    equal "$(controller_pid "$JOB")" "$controller"
    touch go
    srun_returns 0
    equal "$(without_waiting <err)" ""
}

@test "a user other than root: our processes are that user's, and nobody else can read or stop them" {
    need_root
    as_user nobody srun --mesh=m --job-name=theirs -N2 sh -c "$STAY" 3>&- &
    wait_for 'squeue --noheader --name=theirs | grep .'
    local job agent
    job=$(last_job)
    as_user nobody smesh wait "$job" --for=Running --timeout=60s
    agent=$(agent_pid "$job" 0)
    equal "$(awk '/^(Uid|Gid|CapEff)/ { $1 = ""; print }' "/proc/$agent/status" | xargs)" \
        "65534 65534 65534 65534 65534 65534 65534 65534 0000000000000000"
    # A new agent inherits nothing of slurmstepd's oom_score_adj.
    echo 100 >"/proc/$(parent_of "$agent")/oom_score_adj"
    kill -KILL "$agent"
    wait_for "agent_pid $job 0 | grep -vx $agent"
    equal "$(<"/proc/$(agent_pid "$job" 0)/oom_score_adj")" 0
    run -1 as_user daemon smesh status "$job"
    contains "$output" "belongs to another user"
    run -1 as_user daemon smesh stop "$job" --all
    run ! as_user daemon ls "$CLUSTER_DIR/state/nobody"

    compile_with_common impostor.c
    local port
    port=$(ss -Hltnp | awk -v pid="pid=$(controller_pid "$job")," 'index($0, pid) { sub(/.*:/, "", $4); print $4 }')
    run -0 as_user nobody impostor "$CLUSTER_NAME" "$job" 65534 "$port"
    run -1 as_user daemon impostor "$CLUSTER_NAME" "$job" 65534 "$port"
    touch go
    wait $!
}

@test "where our programs are missing, the ranks run untracked with their variables" {
    need_root
    unshare --mount true || skip "cannot make a mount namespace here"
    run -0 unshare --mount sh -c "mount -t tmpfs none $SANDBOX_PREFIX/libexec/slurm-mesh
        srun --mesh=m --mesh-env=torch -N2 sh -c 'echo \$MESH_NAME \$MESH_RANK \$MASTER_ADDR'"
    contains "$output" "the ranks run untracked"
    contains "$output" "m 1 n1"
}

@test "a rank that is killed together with its agent has failed, since others survive" {
    start_mesh --mesh-on-failure=abort -N2 sleep 600
    kill -KILL "$(agent_pid "$JOB" 1)" "$(mesh_field "$JOB" '.details[1].pid')"
    srun_returns 137
    mesh_has "$JOB" '[.ranks, .verdict.culprit]' '[{"Stopped":"0","Failed":"1"},"1"]'
}

@test "a slow Prolog raises no alarm" {
    printf '#!/bin/sh\nsleep 6\n' >prolog
    chmod +x prolog
    cluster_start --nodes 1 --conf "Prolog=$PWD/prolog"
    run -0 srun --mesh-lost=3s true
    lacks "$output" "mesh 0"
    mesh_has "$(last_job)" .ranks '{"Stopped":"0"}'
}
