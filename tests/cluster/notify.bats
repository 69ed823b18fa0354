#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# systemd's notify protocol, --mesh-ready and --mesh-watchdog.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154

load helpers
load meshes

setup_file() {
    cluster_start --nodes 2
}

@test "the real systemd-notify: READY, STATUS, STOPPING and its barrier" {
    need systemd-notify
    launch_mesh --mesh-ready=10m -N2 sh -ec "await() { until [ -e \$1 ]; do sleep 0.05; done; }
        await ready; systemd-notify --ready --status=\"step 7 of rank \$MESH_RANK\"
        await leave; systemd-notify STOPPING=1; await go"
    wait_for mesh_has "$JOB" .ranks '{"Initializing":"0-1"}'
    touch ready
    wait_for mesh_has "$JOB" '[.ranks, .details[1].progress]' '[{"Running":"0-1"},"step 7 of rank 1"]'
    contains "$(smesh status "$JOB")" "progress: step 7 of rank 0"
    touch leave
    wait_for mesh_has "$JOB" .ranks '{"Stopping":"0-1"}'
    touch go
    srun_returns 0
}

@test "a missed watchdog aborts the mesh under abort" {
    run -124 srun --mesh-watchdog=5s --mesh-on-failure=abort -N2 sh -c 'echo $WATCHDOG_USEC
        [ $MESH_RANK = 1 ] && exec sleep 600; while smesh notify WATCHDOG=1; do sleep 0.1; done'
    contains "$output" 5000000
    contains "$output" "rank 1 on n2 sent no WATCHDOG=1"
    mesh_has "$(last_job)" .ranks '{"Stopped":"0","Timeout":"1"}'
}

@test "under respawn, a rank that comes round within the grace is not killed" {
    run -0 srun --mesh-on-failure=respawn --mesh-restarts=0 --mesh-ready=100ms --mesh-grace=1h \
        sh -c 'smesh wait --for=Timeout --timeout=1m && smesh notify READY=1'
    run -137 srun --mesh-on-failure=respawn --mesh-restarts=0 --mesh-ready=100ms --mesh-grace=0s \
        sleep 280
}

@test "a flood is bounded and sanitized, and another user is ignored" {
    need_root
    cat >send.py <<'EOF'
import socket, sys
with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as out:
    for i in range(int(sys.argv[2])):
        out.sendto(sys.argv[3].encode() + b" %d" % i, "\0" + sys.argv[1][1:])
EOF
    start_mesh --mesh sh -c "echo \$NOTIFY_SOCKET >socket; $STAY"
    wait_for test -s socket
    as_user daemon "$PYTHON" send.py "$(<socket)" 1 $'STOPPING=1\n'
    "$PYTHON" send.py "$(<socket)" 3000 $'STATUS=\e[2Jstep'
    wait_for mesh_has "$JOB" '[.ranks, .progress]' '[{"Running":"0"},"step 2999"]'
    (($(smesh events "$JOB" | wc -l) < 5))
}

@test "smesh notify outside a mesh says so" {
    run -1 env -u NOTIFY_SOCKET smesh notify READY=1
    contains "$output" "not a rank of a mesh"
}

@test "ranks that were cancelled before they were ready have not reached Running" {
    launch_mesh --mesh-ready=10m -n2 sleep 600
    smesh wait "$JOB" --for=Initializing --timeout=60s
    scancel "$JOB"
    run -1 smesh wait "$JOB" --for=Running
}

@test "a notification that no agent takes is dropped, and is no error" {
    run -0 srun --mesh sh -ec 'export NOTIFY_SOCKET=@nobody-listens
        smesh notify READY=1; "$0" -c "import smesh; smesh.ready(); smesh.progress(\"x\"); smesh.beat()"
        unset NOTIFY_SOCKET; smesh notify READY=1' "$PYTHON"
    equal "$output" ""
}
