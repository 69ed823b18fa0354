#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# What the plugin does inside slurmstepd: what a rank can see of it, proctrack/pgid, and
# contain_spank, under which three of its hooks run in a process of their own.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154

load helpers
load meshes

setup_file() {
    cluster_start --nodes 2
}

contained_cluster() {
    need_slurm 24.05
    cluster_start --nodes 2 --conf SlurmdParameters=config_overrides,contain_spank "$@"
}

# Prints a rank's stdout and stderr, wherever the options send them.
observe() {
    rm -f file*
    srun "$@" ./observer </dev/null 2>&1 | without_waiting | tr -d '\r' | sort
    find . -name 'file*' -exec cat {} + | sort
}

@test "a rank starts with the descriptors, signals, limits and parent that it has without a mesh" {
    cat >observer <<END
#!$PYTHON -S
import fcntl, os, stat, sys
for fd in (int(name) for name in os.listdir("/proc/self/fd") if os.path.lexists("/proc/self/fd/" + name)):
    kind = stat.S_IFMT(os.fstat(fd).st_mode)
    size = kind == stat.S_IFIFO and fcntl.fcntl(fd, fcntl.F_GETPIPE_SZ)
    print("fd", fd, kind, size, os.isatty(fd), fcntl.fcntl(fd, fcntl.F_GETFL), os.path.sameopenfile(fd, 1))
print(*(line for line in open("/proc/self/status") if line.startswith(("SigBlk", "SigIgn", "Umask", "Seccomp"))))
print(open("/proc/self/limits").read(), open("/proc/self/oom_score_adj").read(), os.nice(0))
print(open(f"/proc/{os.getppid()}/comm").read(), os.getpgrp() == os.getpid(), os.getsid(0) == os.getpid(), flush=True)
print("and stderr", file=sys.stderr)
END
    chmod +x observer
    local options plain
    for options in --quiet --unbuffered --label --output=file.%t '--output=file.%t --error=file.e%t' --mpi=pmi2; do
        # shellcheck disable=SC2086
        plain=$(observe $options)
        contains "$plain" "and stderr"
        # shellcheck disable=SC2086
        equal "$(observe --mesh $options)" "$plain"
    done
}

@test "a launch that fails is not blamed only on the installation" {
    touch file
    run srun --mesh --output=file/%t true
    contains "$output" "launch failed"
    contains "$output" "The tasks may have failed to launch"
}

@test "under proctrack/pgid a cancel blames nobody, a crash is named, and no step lingers" {
    cluster_start --nodes 2 --conf ProctrackType=proctrack/pgid
    local what proxy
    for what in '' .0; do
        start_mesh --mesh -N2 sleep 600
        wait_for programs_run "$JOB"
        scancel "$JOB$what"
        wait "$SRUN" || true
        mesh_has "$JOB" '[.ranks, .verdict, .abort.by]' '[{"Stopped":"0-1"},null,"slurm"]'
    done
    start_mesh --mesh -N2 sh -c "$STAY; exit \$MESH_RANK"
    proxy=$(pgrep -x -P "$(stepd_pid "$JOB" 1)" smesh-proxy)
    touch go
    srun_returns 1
    contains "$(<err)" "rank 1 on n2 failed first"
    [[ ! -e /proc/$proxy ]]
}

@test "under proctrack/pgid and respawn, neither a leftover nor a rank outside the group holds the node" {
    cluster_start --nodes 1 --conf ProctrackType=proctrack/pgid --conf UnkillableStepTimeout=30 --conf KillWait=1
    run -0 srun --mesh-on-failure=respawn sh -c 'sleep 600 >/dev/null 2>&1 &'
    equal "$output" ""
    start_mesh --mesh-on-failure=respawn timeout 600 bash -c \
        'trap ": >warned" TERM; exec 4<> <(:); echo $$ >pid; while :; do read -rt 1 -u4; done'
    wait_for test -s pid
    scancel --signal=TERM "$JOB"
    wait_for test -e warned
    scancel "$JOB"
    wait "$SRUN" || true
    wait_for is_gone "$(<pid)"
    wait_for 'sinfo --noheader --format=%T | grep -x idle'
}

@test "under proctrack/pgid a suspended job misses no watchdog" {
    need_long
    cluster_start --nodes 1 --conf ProctrackType=proctrack/pgid
    start_mesh --mesh-watchdog=6s --mesh-on-failure=abort sh -c \
        'until [ -e go ]; do smesh notify WATCHDOG=1; sleep 0.1; done'
    wait_for programs_run "$JOB"
    scontrol suspend "$JOB"
    run -1 smesh wait "$JOB" --for=Stopped --timeout=15s
    scontrol resume "$JOB"
    touch go
    srun_returns 0
    lacks "$(<err)" "mesh 0"
}

@test "under contain_spank a healthy mesh is tracked, and left alone" {
    contained_cluster
    start_mesh --mesh-on-failure=abort -N2 -n4 sh -c "smesh notify STATUS=here; $STAY"
    wait_for mesh_has "$JOB" '[.details[].progress]' '["here","here","here","here"]'
    kill -KILL "$(agent_pid "$JOB" 3)"
    wait_for grep "agent on n2 died" err
    touch go
    srun_returns 0
    mesh_has "$JOB" '[.state, .ranks, .verdict]' '["finished",{"Stopped":"0-3"},null]'
}

@test "under contain_spank a verdict quotes the culprit's stderr, and abort ends the others" {
    contained_cluster
    run -3 srun --mesh-on-failure=abort -N2 sh -c '[ $MESH_RANK = 0 ] && exec sleep 600
        echo "ValueError: no good" >&2; exit 3'
    contains "$output" "rank 1 on n2 failed first"
    contains "$output" "| ValueError: no good"
}

@test "under contain_spank a user's ranks restart and respawn, and a script's Comment is complete" {
    need_root
    contained_cluster
    local policy
    for policy in restart respawn; do
        run -0 as_user nobody srun --mesh-on-failure=$policy -N2 sh -c \
            '[ $MESH_RANK.$MESH_ATTEMPT != 1.0 ] && echo "done $MESH_RANK.$MESH_ATTEMPT"'
        contains "$output" "done 1.1"
    done
    JOB=$(sbatch --parsable --wait -N2 --wrap 'srun --mesh=m true')
    comment_is "$JOB" 'mesh{m:Stopped=0-1}'
}

@test "under contain_spank a rank outlives its supervisor" {
    contained_cluster
    start_mesh --mesh-on-failure=respawn sh -c "echo \$PPID >supervisor; $STAY; echo done"
    wait_for test -s supervisor
    kill -KILL "$(<supervisor)"
    wait_for grep "supervisor of rank 0 was killed" err
    touch go
    srun_returns 137
    equal "$(<out)" "done"
    mesh_has "$JOB" '[.ranks, .verdict]' '[{"Stopped":"0"},null]'
}

@test "under contain_spank and cgroups the agent notices scancel" {
    need_cgroup
    contained_cluster --cgroup
    start_mesh --mesh -N2 sleep 600
    wait_for programs_run "$JOB"
    scancel "$JOB"
    wait "$SRUN" || true
    mesh_has "$JOB" '[.ranks, .verdict, .abort.by]' '[{"Stopped":"0-1"},null,"slurm"]'
}
