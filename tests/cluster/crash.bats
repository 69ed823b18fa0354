#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# Verdicts on crashes, the policies for them, and the user's output.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154

load helpers
load meshes

setup_file() {
    cluster_start
}

@test "under abort srun returns the culprit's code, and the others are Stopped" {
    run -139 srun --mesh=m --mesh-on-failure=abort -N4 sh -c '
        [ $MESH_RANK != 2 ] || { smesh wait --for=Running; kill -SEGV $$; }; exec sleep 600'
    contains "$output" "mesh m: rank 2 on n3 failed first"
    contains "$output" "ranks 0-1,3 were stopped"
    mesh_has "$(last_job)" '[.state, .ranks, (.verdict | .kind, .culprit, .nodes, .cause, .exit_code, .confidence)]' \
        '["aborted",{"Stopped":"0-1,3","Failed":"2"},"failure","2","n3","killed by SIGSEGV",139,"sure"]'
}

@test "the culprit that exits after its victims is named, with its exception" {
    need_torch
    use_examples
    FAULT=slow-exception:2:1 run -1 srun --mesh-on-failure=abort --mesh-env=torch --mesh-grace=60s -N3 "$PYTHON" "$EXAMPLES/train.py"
    # A newer PyTorch starts each line with the rank.
    mesh_has "$(last_job)" '.verdict | [.culprit, (.stderr[-1] | ltrimstr("[rank2]: "))]' \
        '["2","RuntimeError: injected fault"]'
    grep -E "Connection (closed|reset) by peer" <<<"$output" # reset, if it left data unread
    equal "$(grep -c 'mesh 0: more with' <<<"$output")" 1
}

@test "MPI_Abort names its caller, though Slurm kills every rank" {
    need_mpi
    compile_mpi contrib/examples/heat.c
    FAULT=abort:3:2 run ! srun --mesh --mpi=pmi2 -N2 -n4 heat
    mesh_has "$(last_job)" '[.verdict.culprit, .ranks.Failed]' '["3","3"]'
}

# Once a task has died of SIGKILL or SIGTERM, srun drops the output that it has not read when the
# step ends, with or without the mesh. So another rank holds the step open.
@test "a last line without a newline is in the verdict and the output" {
    launch_mesh --mesh -n2 sh -c "[ \$MESH_RANK = 0 ] || { printf 'last words' >&2; kill -KILL \$\$; }; $STAY"
    wait_for 'equal "$(grep -c "last words" err)" 2'
    touch go
    srun_returns 137
    equal "$(grep -c 'last words' err)" 2
    mesh_has "$JOB" .verdict.stderr '["last words"]'
}

@test "where each rank has a file of its own, the tail comes from there" {
    run -1 srun --mesh -n2 --output=log.%t sh -c 'echo one; echo "two $MESH_RANK" >&2; echo three; exit $MESH_RANK'
    equal "$(xargs <log.1)" "one two 1 three"
    mesh_has "$(last_job)" .verdict.stderr '["one","two 1","three"]'
}

@test "where ranks share a file, their stderr is not known and an exit is never sure" {
    run -1 srun --mesh -n2 -N1 --output=log.%N sh -c 'exit $MESH_RANK'
    mesh_has "$(last_job)" '.verdict | [.culprit, .confidence]' '["1","likely"]'
}

@test "an exit without a message is not made sure by stopping the rank that may be its cause" {
    for stopper in --mesh-on-failure=abort --kill-on-bad-exit; do
        run srun --mesh "$stopper" -n2 sh -c '[ $MESH_RANK = 0 ] || exit 4; sleep 280; exit 5'
        mesh_has "$(last_job)" '.verdict | [.culprit, .confidence]' '["1","likely"]'
    done
}

@test "ignore records the verdict and prints nothing; warn stops nobody" {
    run -3 srun --mesh-on-failure=ignore sh -c 'exit 3'
    lacks "$output" "mesh 0"
    mesh_has "$(last_job)" .verdict.exit_code 3
    launch_mesh --mesh -w n1 -N1 -n2 sh -c "[ \$MESH_RANK = 0 ] || exit 4; $STAY; echo survived"
    wait_for grep "rank 1 on n1 failed first" err
    touch go
    srun_returns 4
    equal "$(<out)" survived
}

@test "64 ranks that fail alike make one short block" {
    run -1 srun --mesh -N4 -n64 sh -c 'echo "ValueError: no data" >&2; exit 1'
    (($(grep -c '^mesh 0:\|^  | ' <<<"$output") <= 5))
    mesh_has "$(last_job)" .verdict.culprit 0-63
}

@test "binary, huge and escaping stderr is passed on whole, and shown sanitized" {
    "$PYTHON" -c 'import random, sys; sys.stdout.buffer.write(random.Random(1).randbytes(3000000))' >noise.bin
    printf '\n\e[2J\e]0;title\a\xff%05000d\n' 0 >>noise.bin
    run -1 sh -c "srun --mesh --input=none --error=copy sh -c 'cat noise.bin >&2; exit 1' 2>said"
    cmp -n "$(stat -c %s noise.bin)" noise.bin copy
    smesh status "$(last_job)" --long >>said
    (($(wc -c <said) < 8000))
    iconv -f UTF-8 -t UTF-8 said >/dev/null
    run -1 env LC_ALL=C grep -a '[[:cntrl:]]' said
}

@test "each stream is byte for byte what it is without the mesh" {
    local flags mode
    printf '#!/bin/sh\nseq 30000; seq 30000 >&2; printf tail; printf "\\0\\377tail" >&2\n' >./talk
    chmod +x talk
    for flags in '' -l -u '-o o.%t -e e.%t' '-l -o o.%N' '-o o -e e'; do
        for mode in mesh no-mesh; do
            mkdir "$mode"
            wait_for nodes_idle # or srun says that its job is queued
            # shellcheck disable=SC2086
            (cd "$mode" && srun "--$mode" --input=none -w n1 $flags ../talk >stdout 2>stderr)
        done
        if [[ $flags == '-l -o o.%N' ]]; then # Slurm interleaves the two streams as they come
            equal "$(tr -cd 0-9 <mesh/o.n1 | wc -c)" "$(tr -cd 0-9 <no-mesh/o.n1 | wc -c)"
        else
            diff -r mesh no-mesh
        fi
        rm -r mesh no-mesh
    done
}

@test "no output is lost when our processes are killed, or its reader is slow" {
    mkfifo pipe
    srun --mesh --input=none sh -c "seq 400000 >&2; $STAY; seq 400000 >&2" 2>pipe 3>&- &
    exec 5<pipe
    wait_for 'squeue --noheader | grep .'
    local job
    job=$(last_job)
    smesh wait "$job" --for=Running --timeout=60s
    kill -KILL "$(agent_pid "$job" 0)" "$(controller_pid "$job")" "$(our_pids "smesh-helper mesh $job ")"
    touch go
    sed 's/mesh 0: .*; the ranks run on$/\r/' <&5 | tr -d '\r\n' | cmp - <({ seq 400000; seq 400000; } | tr -d '\n')
    wait $!
}

@test "children that hold the output open are ended with their rank" {
    cat >rank <<'EOF'
#!/bin/sh
(trap '' TERM; setsid sleep 600 & echo $! >"child.$MESH_RANK")
[ "$MESH_RANK" = 0 ] && exec sleep 600
until [ -s child.0 ]; do sleep 0.05; done
exit 6
EOF
    run -6 srun --mesh-on-failure=abort --mesh-grace=500ms -N2 sh rank
    wait_for is_gone "$(<child.0)"
    wait_for is_gone "$(<child.1)"
}

@test "a rank gets its grace, also behind a shell, and then SIGKILL" {
    cat >rank <<'EOF'
if [ "$MESH_RANK" = 0 ]; then
    sh -c 'trap "sleep 0.5; touch saved; exit" TERM; touch ready0; while :; do sleep 0.05; done'
else
    trap '' TERM; touch ready1; exec sleep 600
fi
EOF
    start_mesh --mesh=m --mesh-grace=4s -N2 sh rank
    wait_for test -e ready0 -a -e ready1
    smesh stop "$JOB" --name=m --reason=test
    srun_returns 143
    [[ -e saved ]]
    mesh_has "$JOB" '[.ranks, .verdict]' '[{"Stopped":"0-1"},null]'
}

@test "each rank gets scancel's signal once, and nothing of ours dies" {
    start_mesh --mesh -N2 -n4 bash -c 'trap "echo got \$MESH_RANK" USR1; exec 4<> <(:); wait $!; : >ready$MESH_RANK
        until [ -e go ]; do read -rt 0.05 -u4; done; true'
    wait_for test -e ready0 -a -e ready1 -a -e ready2 -a -e ready3
    local agent
    agent=$(agent_pid "$JOB" 0)
    scancel --signal=USR1 "$JOB"
    wait_for '(($(wc -l <out) >= 4))'
    equal "$(agent_pid "$JOB" 0)" "$agent"
    touch go
    srun_returns 0
    equal "$(sort out err | xargs)" "got 0 got 1 got 2 got 3"
}

@test "ranks that scancel ends are Stopped, and nobody is blamed" {
    local what
    for what in '' .0; do
        start_mesh --mesh -N2 -n4 sh -c ': >ready$MESH_RANK; exec sleep 600'
        wait_for test -e ready0 -a -e ready1 -a -e ready2 -a -e ready3
        rm ready?
        scancel "$JOB$what"
        wait "$SRUN" || true
        mesh_has "$JOB" '[.state, .ranks, .verdict, .abort.by]' '["aborted",{"Stopped":"0-3"},null,"slurm"]'
        lacks "$(<err)" "mesh 0"
    done
}

@test "ranks that answer scancel by exiting with 1 at once are Stopped too" {
    compile quitter.c
    for _ in 1 2 3 4 5; do
        start_mesh --mesh -N2 -n16 quitter
        wait_for '(($(grep -c ready out) == 16))'
        scancel "$JOB"
        wait "$SRUN" || true
        mesh_has "$JOB" '[.ranks, .verdict]' '[{"Stopped":"0-15"},null]'
    done
}

@test "srun -K does not hide the culprit" {
    run ! srun --mesh -K -N2 -n4 sh -c '[ $MESH_RANK != 3 ] || { until [ -e 0 -a -e 1 -a -e 2 ]; do sleep 0.05; done; exit 8; }
        : >$MESH_RANK; exec sleep 600'
    mesh_has "$(last_job)" '[.ranks.Failed, .verdict.culprit]' '["3","3"]'
}

@test "a rank that handles Slurm's signal runs on, for as long as it likes" {
    start_mesh --mesh-grace=0s --mesh-lost=1s -n2 bash -c 'trap got=1 TERM; exec 4<> <(:); : >ready$MESH_RANK
        until [ "$got" ]; do read -rt 0.05 -u4; done; [ $MESH_RANK = 1 ] && exit 1; sleep 5; echo saved'
    wait_for test -e ready0 -a -e ready1
    scancel --signal=TERM "$JOB.0"
    srun_returns 1
    equal "$(<out)" saved
}

@test "a crash that comes well after a handled signal is still a crash" {
    start_mesh --mesh-on-failure=abort -n2 bash -c 'trap got=1 HUP; exec 4<> <(:); : >ready$MESH_RANK
        until [ "$got" ] && [ $MESH_RANK = 1 ]; do read -rt 0.05 -u4; done; sleep 3; kill -SEGV $$'
    wait_for test -e ready0 -a -e ready1
    scancel --signal=HUP "$JOB"
    srun_returns 139
    mesh_has "$JOB" .verdict.culprit 1
}

@test "under abort, a filter of the culprit's stderr may finish" {
    run -3 srun --mesh-on-failure=abort -n2 --error=said.%t bash -c '[ $MESH_RANK = 0 ] && exec sleep 600
        exec 4<> <(:); exec 2> >(: >up; read -rd "" all; read -rt 0.05 -u4; echo "$all" >&2)
        until [ -e up ]; do sleep 0.05; done; echo "last words" >&2; exit 3'
    equal "$(<said.1)" "last words"
}

@test "the only rank is nobody's victim, and a shell's 141 is its own failure" {
    run -1 srun --mesh sh -c 'echo "ConnectionResetError: [Errno 104] Connection reset by peer" >&2; exit 1'
    mesh_has "$(last_job)" .verdict.culprit 0
    run -141 srun --mesh-on-failure=abort -n2 sh -c '[ $MESH_RANK = 0 ] && exec sleep 600; exit 141'
    mesh_has "$(last_job)" '.verdict | [.culprit, .confidence]' '["1","likely"]'
}
