# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck disable=SC2016,SC2154
load helpers
load lives

RESPAWN=--mesh-on-failure=respawn

setup_file() {
    cluster_start --nodes 2
    install_live
}

await_incarnation() {
    wait_for test -e "up.$1"
    wait_for "smesh status $JOB --long | grep -w Running | grep -w $(fact pid "$1")"
}

@test "only the failed rank runs again, and its leftover processes are killed" {
    begin srun $RESPAWN -N2 -n4 sh -c 'sleep 280 & echo $! >child.$MESH_ATTEMPT.$MESH_RANK; exec live 9'
    await_running 0 0-3
    kill -SEGV "$(fact pid 0.2)"
    await_incarnation 1.2
    equal "$(echo up.1.*) $(fact step 1.2)" "up.1.2 $(fact step 0.2)"
    wait_for is_gone "$(<child.0.2)"
    kill -0 "$(fact pid 0.0)" "$(fact pid 0.1)" "$(fact pid 0.3)" "$(<child.0.3)"
    wait_for grep -q "rank 2 .*SIGSEGV" out
}

@test "a rank that succeeds in the end makes the step succeed, and stdin reaches EOF" {
    run -0 srun $RESPAWN -n3 sh -c 'cat; live 0; [ $MESH_RANK != 1 ] || [ $MESH_ATTEMPT = 2 ]' <<<hello
    equal "$(grep -c hello <<<"$output")" 3
    equal "$(echo up.*)" "up.0.0 up.0.1 up.0.2 up.1.1 up.2.1"
    mesh_has "$(fact job 0.0)" '[.state, .ranks]' '["finished",{"Stopped":"0-2"}]'
}

@test "the limit is for each rank, and srun exits with the rank's status" {
    run -139 srun $RESPAWN --mesh-restarts=1 -n3 sh -c 'live 0; [ $MESH_RANK = 0 ] || kill -SEGV $$'
    equal "$(echo up.*)" "up.0.0 up.0.1 up.0.2 up.1.1 up.1.2"
    mesh_has "$(fact job 0.0)" .ranks '{"Stopped":"0","Failed":"1-2"}'
}

@test "a rank is respawned after its agent has been killed" {
    begin srun $RESPAWN live 9
    await_running 0 0
    kill -SEGV "$(fact pid 0.0)"
    await_incarnation 1.0
    kill -KILL "$(node_pids "$(fact node 0.0)" | xargs ps -o pid=,comm= | awk '/smesh-agent/ { print $1 }')"
    kill -SEGV "$(fact pid 1.0)"
    await_incarnation 2.0
}

@test "a rank that misses its watchdog is killed and respawned" {
    run -0 srun $RESPAWN --mesh-watchdog=2s --mesh-grace=0s live 1
    ls up.[1-3].0 # an incarnation that is slow to start misses the watchdog too
}

@test "a signal reaches each rank once, and a stopped or cancelled rank is not respawned" {
    compile tally_signals.c
    begin srun --mesh=pool $RESPAWN -n2 live 9 tally_signals
    await_running 0 0-1
    wait_for test -e signals.0 -a -e signals.1
    scancel --signal=40 "$JOB"
    wait_for test -s signals.0 -a -s signals.1
    smesh stop "$JOB" --name=pool --ranks=1 --reason=enough
    wait_for mesh_has "$JOB" .ranks '{"Running":"0","Stopped":"1"}'
    scancel --signal=TERM "$JOB"
    finish
    equal "$(echo up.*) $(cat signals.* | wc -l)" "up.0.0 up.0.1 2"
    was_left_alone
}

@test "a command that does not exist is not respawned" {
    run -2 srun $RESPAWN no-such-command
    equal "$(grep -c '^[^ ].*execve' <<<"$output")" 1
    lacks "$output" "runs again"
}

@test "a verdict says that its rank runs again only if it does" {
    run -3 srun $RESPAWN --mesh-restarts=0 sh -c 'exit 3'
    contains "$output" "failed first"
    lacks "$output" "runs again"
    run -0 srun $RESPAWN sh -c '[ $MESH_ATTEMPT = 1 ]'
    contains "$output" "a failed rank runs again, up to 3 times"
}

supervisor_of() {
    ps -o ppid= -p "$(fact pid "$1")" | tr -d ' '
}

@test "a respawned rank starts as a task of plain srun does" {
    cat >look <<'END'
#!/bin/sh
[ "${MESH_ATTEMPT:-1}" = 1 ] || exit 1
echo "$0|$#|$1|$2|$PWD|$(ulimit -n)|$(umask)|$(env | grep -c SUPERVISOR)"
ls /proc/self/fd
exec grep -E '^Sig(Blk|Ign)' /proc/self/status
END
    chmod +x look
    mkdir -p folder/look
    echo '0 ./look %t' >tasks.conf
    PATH=$PWD/folder:$PWD:$PATH
    same() {
        local plain
        plain=$(srun "$@" 2>err)
        contains "$plain" SigBlk
        equal "$(srun $RESPAWN "$@" 2>err)" "$plain"
    }
    same ./look 'a b' ''
    same look
    same --multi-prog tasks.conf
}

@test "a rank whose supervisor is killed runs until it exits, and is not blamed" {
    begin srun $RESPAWN --kill-on-bad-exit -n3 live 9 sh -c \
        'until [ -e go.$MESH_RANK ]; do sleep 0.05; done; echo "done $MESH_RANK"'
    await_running 0 0-2
    kill -SEGV "$(fact pid 0.1)"
    await_incarnation 1.1
    kill -KILL "$(supervisor_of 0.0)" "$(supervisor_of 1.1)"
    wait_for grep "supervisor of rank . was killed" out
    touch go.2
    wait_for mesh_has "$JOB" .ranks '{"Running":"0-1","Stopped":"2"}'
    touch go.0 go.1
    finish
    equal "$(grep ^done out | sort | xargs)" "done 0 done 1 done 2"
    mesh_has "$JOB" .ranks '{"Stopped":"0-2"}'
}

@test "a rank that has lost its supervisor and its agent still has its own failure reported, and is cancelled" {
    begin srun $RESPAWN -n2 live 9
    await_running 0 0-1
    kill -SEGV "$(fact pid 0.1)"
    await_incarnation 1.1
    # shellcheck disable=SC2046
    kill -KILL $(node_pids "$(fact node 0.0)" | xargs ps -o pid=,comm= | awk '/smesh-/ { print $1 }')
    wait_for grep "supervisor of rank . was killed" out
    kill -BUS "$(fact pid 1.1)"
    wait_for mesh_has "$JOB" .ranks '{"Running":"0","Failed":"1"}'
    contains "$(smesh status "$JOB" --long)" SIGBUS
    scancel "$JOB"
    finish
    wait_for is_gone "$(fact pid 0.0)"
}

@test "a stopped supervisor continues by itself, and a search for the command does not find it" {
    begin srun $RESPAWN live 1 sleep 279
    await_running 0 0
    lacks "$(ps -o args= -p "$(supervisor_of 0.0)")" 279
    kill -STOP "$(supervisor_of 0.0)"
    kill -SEGV "$(fact pid 0.0)"
    finish
    equal "$status $(echo up.*)" "0 up.0.0 up.1.0"
}

@test "a rank is respawned while no agent stays alive" {
    need_long
    begin srun $RESPAWN live 1
    await_running 0 0
    local stepd
    stepd=$(ps -o ppid= -p "$(supervisor_of 0.0)")
    wait_for "! { sleep 0.2; kill -KILL \$(pgrep -x -P $stepd smesh-agent); }"
    kill -SEGV "$(fact pid 0.0)"
    wait_for "kill -KILL \$(pgrep -x -P $stepd smesh-agent); test -e up.1.0"
    finish
    equal "$status" 0
}

@test "a signal that the ranks survived does not turn respawn off" {
    begin srun $RESPAWN sh -c 'trap "" HUP; trap ": >warned" USR1; live 1 true
        until [ $MESH_ATTEMPT = 1 ]; do [ -e go ] && exit 3; sleep 0.05; done'
    await_running 0 0
    scancel --signal=HUP "$JOB"
    scancel --signal=USR1 "$JOB"
    wait_for test -e warned
    touch go
    finish
    equal "$status $(echo up.*)" "0 up.0.0 up.1.0"
}

@test "a container plugin sees each task once and keeps its daemon, in either order" {
    need_root
    cluster_start --nodes 1
    compile container_plugin.c -shared -fPIC -D_GNU_SOURCE -Wno-unused-parameter
    local conf=$CLUSTER_DIR/etc/plugstack.conf ours theirs stack
    ours=$(<"$conf") theirs="required $WORK/bin/container_plugin $SANDBOX_PREFIX"
    for stack in "$ours"$'\n'"$theirs" "$theirs"$'\n'"$ours"; do
        echo "$stack" >"$conf"
        run -0 srun $RESPAWN -n2 sh -c '[ ! -e "$0/bin" ] && [ $MESH_ATTEMPT = 2 ] &&
            grep -q "^State:.*[RS] " /proc/$CONTAINER_DAEMON/status && echo "inside $MESH_RANK"' "$SANDBOX_PREFIX"
        equal "$(grep ^inside <<<"$output" | sort | xargs)" "inside 0 inside 1"
    done
}
