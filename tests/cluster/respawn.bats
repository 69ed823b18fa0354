# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck disable=SC2016,SC2154
load helpers
load lives

RESPAWN=--mesh-on-failure=respawn

setup_file() {
    cluster_start --nodes 2
    install_live
}

await_life() {
    wait_for test -e "up.$1"
    wait_for "smesh status $JOB --long | grep -w Running | grep -w $(fact pid "$1")"
}

@test "only the failed rank runs again, and what it left behind is killed" {
    begin srun $RESPAWN -N2 -n4 sh -c 'sleep 280 & echo $! >child.$MESH_ATTEMPT.$MESH_RANK; exec live 9'
    await_running 0 0-3
    kill -SEGV "$(fact pid 0.2)"
    await_life 1.2
    equal "$(echo up.1.*) $(fact step 1.2)" "up.1.2 $(fact step 0.2)"
    wait_for is_gone "$(<child.0.2)"
    kill -0 "$(fact pid 0.0)" "$(fact pid 0.1)" "$(fact pid 0.3)" "$(<child.0.3)"
    wait_for grep -q "rank 2 .*SIGSEGV" out
}

@test "a rank that succeeds in the end makes the step succeed, and input reaches its end" {
    run -0 srun $RESPAWN -n3 sh -c 'cat; live 0; [ $MESH_RANK != 1 ] || [ $MESH_ATTEMPT = 2 ]' <<<hello
    equal "$(grep -c hello <<<"$output")" 3
    equal "$(echo up.*)" "up.0.0 up.0.1 up.0.2 up.1.1 up.2.1"
    mesh_has "$(fact job 0.0)" '[.state, .ranks]' '["finished",{"Stopped":"0-2"}]'
}

@test "the limit is for each rank, and srun ends as the rank did" {
    run -139 srun $RESPAWN --mesh-restarts=1 -n3 sh -c 'live 0; [ $MESH_RANK = 0 ] || kill -SEGV $$'
    equal "$(echo up.*)" "up.0.0 up.0.1 up.0.2 up.1.1 up.1.2"
    mesh_has "$(fact job 0.0)" .ranks '{"Stopped":"0","Failed":"1-2"}'
}

@test "a rank is respawned after its agent has been killed" {
    begin srun $RESPAWN live 9
    await_running 0 0
    kill -SEGV "$(fact pid 0.0)"
    await_life 1.0
    kill -KILL "$(node_pids "$(fact node 0.0)" | xargs ps -o pid=,comm= | awk '/smesh-agent/ { print $1 }')"
    kill -SEGV "$(fact pid 1.0)"
    await_life 2.0
}

@test "a rank that misses its watchdog is killed and respawned" {
    run -0 srun $RESPAWN --mesh-watchdog=2s --mesh-grace=0s live 1
    ls up.[1-3].0 # a life that is slow to start misses the watchdog too
}

@test "a signal reaches each rank once, and a stopped or cancelled rank stays so" {
    compile tally_signals.c
    begin srun --mesh=pool $RESPAWN -n2 live 9 tally_signals
    await_running 0 0-1
    wait_for test -e signals.0 -a -e signals.1
    scancel --signal=USR1 "$JOB"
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
}
