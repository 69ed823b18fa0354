# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck disable=SC2016,SC2030,SC2031,SC2154
load helpers
load lives

RESTART=--mesh-on-failure=restart

setup_file() {
    cluster_start --nodes 2
    install_live
}

@test "all ranks run again as a new step of the same job, once the old ones are gone" {
    begin srun --mesh=train $RESTART -N2 -n4 sh -c '
        [ $MESH_ATTEMPT = 0 ] || for up in up.0.*; do ! kill -0 $(cut -d" " -f4 $up) || exit 9; done 2>&-
        exec live 1'
    await_running 0 0-3
    kill -SEGV "$(fact pid 0.2)"
    finish
    equal "$status" 0
    contains "$output" "mesh train: rank 2 on n"
    contains "$output" "mesh train: restart 1 of 3"
    equal "$(fact job 1.3)" "$JOB"
    (($(fact step 1.0) > $(fact step 0.0)))
    equal "$(nodes_of 1)" "$(nodes_of 0)"
    mesh_has "$JOB" '[.attempt, .state, .ranks]' '[1,"finished",{"Stopped":"0-3"}]'
    wait_for job_is "$JOB" COMPLETED
}

@test "when every attempt fails, all verdicts are kept and the last gives the exit code" {
    run -12 srun $RESTART --mesh-restarts=2 -K -n2 sh -c '
        live 0; [ $MESH_RANK = 0 ] && exec sleep 280; exit $((10 + MESH_ATTEMPT))'
    contains "$output" "restart 2 of 2, in 500ms"
    contains "$output" "no restart: attempt 2 was the last"
    equal "$(echo up.*.1)" "up.0.1 up.1.1 up.2.1"
    JOB=$(fact job 0.1)
    mesh_has "$JOB" '[.attempts[].verdict | [.culprit, .exit_code]]' '[["1",10],["1",11],["1",12]]'
    wait_for job_is "$JOB" FAILED
    contains "$(scontrol show job "$JOB")" "ExitCode=12:0"
}

@test "under sbatch the policy is inherited, and output files keep all attempts" {
    echo stale >rank.0
    run -0 sbatch --parsable $RESTART -N2 -o out --wrap '
        srun -o rank.%t sh -c "echo attempt \$MESH_ATTEMPT; [ \$MESH_ATTEMPT.\$MESH_RANK != 0.0 ]"'
    wait_for job_is "$output" COMPLETED
    equal "$(paste -sd, rank.0)" "attempt 0,attempt 1"
}

@test "a user who is not root gets a restart, a spare and suspects of their own" {
    need_root
    run -0 as_user nobody srun $RESTART --mesh-spares=1 -N1 sh -c '
        live 0; id -un; [ $SLURMD_NODENAME != n1 ]'
    equal "$(grep -cx nobody <<<"$output")" 3
    contains "$output" "n2 replaces n1"
    wait_for job_is "$(fact job 2.0)" COMPLETED
    contains "$(as_user nobody smesh suspects)" n1
    lacks "$(smesh suspects)" n1
    as_user nobody sbatch --wait $RESTART -N2 -o out --wrap '
        srun sh -c "echo attempt \$MESH_ATTEMPT; [ \$MESH_ATTEMPT = 1 ]"'
    equal "$(grep -c '^attempt 1' out)" 2
}

@test "under salloc, ranks that all fail at once are restarted" {
    run -0 salloc -N2 srun $RESTART sh -c 'echo attempt $MESH_ATTEMPT; [ $MESH_ATTEMPT = 1 ]'
    equal "$(grep -c '^attempt 1' <<<"$output")" 2
}

@test "ranks see what they would see under plain srun" {
    local show='env | grep ^SLURM | grep -v "ID=\|PORT\|PID\|_TIME=" | sort'
    local options=(-N2 -n2 -c2 --exclusive --time=5 --mem=200 -J same -o 'env.%t')
    srun --mesh "${options[@]}" sh -c "$show"
    mv env.1 plain
    srun $RESTART "${options[@]}" sh -c "$show"
    run diff plain env.1
    lacks "$output" "<"
    lacks "$output" SLURM_MESH
}

@test "srun's prolog and epilog run once for each attempt" {
    printf '#!/bin/sh\necho "$1" >>%q/calls\n' "$PWD" >script
    chmod +x script
    srun $RESTART --prolog="$PWD/script" --epilog="$PWD/script" sh -c '[ $MESH_ATTEMPT = 1 ]'
    equal "$(wc -l <calls)" 4
}

@test "a warning names an option that a restart overrides" {
    run -0 srun $RESTART --kill-on-bad-exit=0 true
    contains "$output" "--kill-on-bad-exit=0 has no effect"
}

@test "an MPI program starts again" {
    need_mpi
    compile_mpi contrib/examples/heat.c
    FAULT=segfault:2:5:0 run -0 srun $RESTART --mpi=pmi2 -N2 -n4 heat
    contains "$output" "rank 2 on"
    contains "$output" "4 ranks, 20 steps: heat 207.010"
}

@test "a PyTorch job starts again, with one new attempt number and a fresh port" {
    need_torch
    use_examples
    FAULT=exception:1:3:0 run -0 srun $RESTART --mesh-env=torch -N2 sh -c '
        echo $MESH_ATTEMPT $MASTER_PORT >>ports; exec "$PYTHON" "$EXAMPLES/train.py"'
    contains "$output" "2 ranks, 20 steps: loss 0.0895"
    equal "$(sort -u ports | cut -d' ' -f1 | paste -sd,)" 0,1
    equal "$(cut -d' ' -f2 ports | sort -u | wc -l)" 2
}

@test "a hang restarts under --mesh-on-hang=restart, and a failure then does not" {
    # The ranks raise --mesh-hang as they are stopped, so that a slow restart is not a hang.
    run -7 srun --mesh-on-hang=restart --mesh-hang=1s --mesh-on-failure=abort -n2 sh -c '
        trap "smesh update --hang=1h; exit 1" TERM; live 1; exit 7'
    contains "$output" "restart 1 of 3"
    lacks "$output" "restart 2"
}

@test "every attempt reads the same standard input, from a pipe or a file" {
    local twice=(srun "$RESTART" sh -c 'cksum >sum.$MESH_ATTEMPT; [ $MESH_ATTEMPT = 1 ]')
    seq 200000 >input
    seq 200000 | "${twice[@]}"
    equal "$(sort -u sum.0 sum.1)" "$(cksum <input)"
    rm sum.*
    seq 200000 | "${twice[0]}" --input=all "${twice[@]:1}"
    equal "$(sort -u sum.0 sum.1)" "$(cksum <input)"
    rm sum.*
    "${twice[@]}" <input
    equal "$(sort -u sum.0 sum.1)" "$(cksum <input)"
}

@test "input that is too long to be saved prevents the restart" {
    run -1 bash -c "head -c 65M /dev/zero | srun $RESTART sh -c 'wc -c; false'"
    contains "$output" $((65 << 20))
    contains "$output" "no restart: over 64M came through standard input"
}

@test "a signal reaches each rank exactly once, and a restart still works after it" {
    compile tally_signals.c
    begin setsid srun $RESTART -N2 live 1 tally_signals
    await_running 0 0-1
    wait_for test -e signals.0 -a -e signals.1
    local sent=0 sender
    for sender in "scancel --signal=USR1 $JOB" "kill -USR1 $BEGUN" "kill -USR1 -- -$BEGUN"; do
        $sender
        sent=$((sent + 1))
        wait_for "[[ \$(cat signals.0 signals.1 | wc -l) -ge $((2 * sent)) ]]"
    done
    kill -SEGV "$(fact pid 0.1)"
    finish
    equal "$status $(wc -l <signals.0) $(wc -l <signals.1)" "0 3 3"
    [[ -e up.1.1 ]]
}

# ends_without_restart COMMAND: runs the command on a mesh of two ranks, which must then end.
ends_without_restart() {
    rm -f up.*
    begin srun $RESTART -N2 live 1
    await_running 0 0-1
    eval "$1"
    finish
    ((status != 0))
    wait_for was_left_alone
    wait_for "! squeue --noheader | grep ."
}

@test "scancel of the job or of the step starts no attempt and blames no rank" {
    ends_without_restart 'scancel $JOB'
    job_is "$JOB" CANCELLED
    ends_without_restart 'scancel $JOB.$(fact step 0.0)'
    ends_without_restart 'scancel --signal=TERM $JOB'
}

# Kills agents and ranks as Slurm's SIGKILL does. The second slurmstepd is stopped for 2 s.
kill_step_unevenly() {
    local rank stepds=()
    for rank in 0 1; do
        stepds[rank]=$(($(ps -o ppid= -p "$(fact pid 0.$rank)")))
        kill -STOP "${stepds[rank]}"
        kill -KILL "$(pgrep -xP "${stepds[rank]}" smesh-agent)" "$(fact pid 0.$rank)"
    done
    kill -CONT "${stepds[0]}"
    sleep 2
    kill -CONT "${stepds[1]}"
}

@test "a cancel starts no attempt, also if one node is slow to report it" {
    ends_without_restart kill_step_unevenly
}

@test "SIGTERM to srun starts no attempt and blames no rank" {
    ends_without_restart 'kill -TERM $BEGUN'
    job_is "$JOB" CANCELLED
}

@test "on a terminal, one Ctrl-C asks for the status and two end the run" {
    need script
    mkfifo keys
    exec 8<>keys
    begin sh -c "exec script -qec 'srun $RESTART -N2 live 2' /dev/null <keys"
    await_running 0 0-1
    printf '\003' >&8
    wait_for grep -q "one more within 1 sec" out
    kill -SEGV "$(fact pid 0.1)"
    await_running 1 0-1
    wait_for "printf '\003' >&8; is_gone $BEGUN"
    exec 8>&-
    [[ ! -e up.2.0 ]]
    mesh_has "$JOB" '[.attempt, .ranks.Failed]' '[1,null]'
}

@test "a time limit starts no attempt and blames no rank" {
    need_long # Slurm looks at time limits twice a minute
    ends_without_restart 'scontrol update job $JOB EndTime=now+1; wait_for -t 120 is_gone $BEGUN'
    job_is "$JOB" TIMEOUT
}

@test "a preemption starts no attempt" {
    cluster_start --nodes 1 --conf PreemptType=preempt/partition_prio --conf PreemptMode=CANCEL \
        --conf "PartitionName=urgent Nodes=ALL PriorityTier=9"
    begin srun $RESTART --exclusive -n2 live 1
    await_running 0 0-1
    srun --partition=urgent --exclusive true
    finish
    job_is "$JOB" PREEMPTED
    wait_for was_left_alone
}

@test "smesh stop starts no attempt" {
    begin srun --mesh=train $RESTART -N2 live 1
    await_running 0 0-1
    smesh stop "$JOB" --name=train --reason=enough
    finish
    was_left_alone
}

@test "scancel or smesh stop during the back-off starts no attempt" {
    local stop
    for stop in scancel "smesh stop --all --reason=enough"; do
        # A stop that comes too late for the back-off finds the next attempt sleeping, and ends that.
        begin srun $RESTART --mesh-restarts=9 sh -c 'live 0; grep -q "in 1s" out && sleep 280'
        wait_for grep -q "in 1s" out
        $stop "$(fact job 0.0)"
        finish
        ((status != 0))
        lacks "${output#*in 1s}" "restart "
    done
}

@test "while a failed attempt is stopped, scancel of the step or the job, or smesh stop, starts no other" {
    local stop
    for stop in 'scancel $JOB.$(fact step 0.0)' 'smesh stop $JOB --all; touch go' 'scancel $JOB; touch go'; do
        rm -f up.* go
        begin srun $RESTART --mesh-grace=4m -n2 live 1 sh -c '
            trap "" TERM; touch up.ignoring$MESH_RANK; until [ -e go ]; do sleep 0.1; done'
        await_running 0 0-1
        wait_for test -e up.ignoring0
        kill -SEGV "$(fact pid 0.1)"
        wait_for mesh_has "$JOB" .ranks.Stopping 0
        # An earlier kill could be mistaken for the one that ended the culprit.
        [[ $stop != *step* ]] || wait_for mesh_has "$JOB" '.metrics.run_time > .verdict.after + 0.5' true
        eval "$stop"
        finish
        ((status != 0))
        [[ ! -e up.1.0 ]]
    done
}

@test "an MPI_Abort late in the grace period is not taken for a cancel" {
    need_mpi
    cat >late.c <<'END'
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

int main(void)
{
    MPI_Init(NULL, NULL);
    signal(SIGTERM, SIG_IGN);
    MPI_Barrier(MPI_COMM_WORLD);
    if (atoi(getenv("MESH_ATTEMPT")) > 0)
        return MPI_Finalize();
    if (atoi(getenv("MESH_RANK")) == 1)
        _exit(3);
    sleep(3);
    return MPI_Abort(MPI_COMM_WORLD, 4);
}
END
    compile_mpi late.c
    run -0 srun $RESTART --mesh-grace=4m --mpi=pmi2 -N2 late
    contains "$output" "restart 1 of 3"
}

@test "a job whose ranks exit 0 when they are stopped is not COMPLETED" {
    local program='trap "exit 0" TERM; live 0; sleep 280 & wait'
    run -124 srun --mesh-hang=1s --mesh-on-hang=restart --mesh-restarts=0 -n2 sh -c "$program"
    wait_for job_is "$(fact job 0.0)" FAILED
    rm up.*
    begin srun $RESTART -n2 sh -c "$program"
    await_running 0 0-1
    scancel --signal=TERM "$JOB.$(fact step 0.0)"
    finish
    wait_for job_is "$JOB" CANCELLED
}

@test "after a requeue, the old run's launcher opens no mesh in the new run" {
    need_long # it waits for the old srun to give up on its controller
    cat >job <<'END'
#!/bin/sh
srun sh -c 'trap "sleep \$((2 + MESH_RANK)); exit \$((1 - MESH_RANK))" TERM
    live 0; touch run.${SLURM_RESTART_COUNT:-0}; until [ -e go ]; do sleep 0.1; done'
END
    sbatch -N2 --requeue --open-mode=append $RESTART -o out job
    await_running 0 0-1
    local old
    old=$(node_pids n1 | xargs ps -o pid=,comm= | awk '$2 ~ /^smesh-(launcher|helper)$/ { print $1 }')
    [[ $old ]]
    scontrol requeue "$JOB"
    wait_for job_is "$JOB" PENDING
    scontrol update job "$JOB" StartTime=now
    wait_for test -e run.1
    for pid in $old; do
        wait_for is_gone "$pid"
    done
    touch go
    wait_for job_is "$JOB" COMPLETED
    equal "$(smesh status "$JOB" --json | jq -c '[.meshes[] | [.attempt, .ranks]]')" '[[0,{"Stopped":"0-1"}]]'
    lacks "$(<out)" "restart 1"
}

@test "a suspension while the launcher asks how an attempt ended does not prevent the restart" {
    need_long # it must outlast the launcher's timeout of 30 s
    need_root
    sbatch -N2 $RESTART -o out --wrap 'srun live 1'
    await_running 0 0-1
    local launcher controller
    launcher=$(node_pids n1 | xargs ps -o pid=,comm= | awk '$2 == "smesh-launcher" { print $1 }')
    controller=$(node_pids n1 | xargs ps -o pid=,comm= | awk '$2 ~ /^smesh-controll/ { print $1 }')
    # Stop the launcher until its srun has exited, and the controller while the launcher asks it.
    kill -STOP "$launcher"
    kill -SEGV "$(fact pid 0.1)"
    wait_for is_gone "$(pgrep -xP "$launcher" srun)"
    kill -STOP "$controller"
    kill -CONT "$launcher"
    wait_for "! pgrep -xP $launcher srun"
    scontrol suspend "$JOB"
    run ! wait_for -t 33 grep "cannot tell" out
    kill -CONT "$controller"
    scontrol resume "$JOB"
    wait_for job_is "$JOB" COMPLETED
    [[ -e up.1.1 ]]
}

@test "a command that does not exist is not retried" {
    run -2 srun $RESTART -N2 no-such-command
    contains "$output" "no restart: the command cannot be run"
    lacks "$output" "restart 1"
}

@test "a killed launcher leaves no rank and no job, running or pending" {
    begin srun $RESTART --exclusive -N2 live 1
    await_running 0 0-1
    local running=$BEGUN
    begin srun $RESTART -N2 true
    wait_for grep -q "queued and waiting" out
    kill -KILL "$BEGUN"
    wait_for "! squeue --noheader --states=PENDING | grep ."
    kill -KILL "$running"
    wait_for "! squeue --noheader | grep ."
    wait_for is_gone "$(fact pid 0.1)"
    wait_for no_client_is_left
}

@test "options that cannot work with restart are refused before a job is made" {
    run -1 srun $RESTART --pty true
    contains "$output" "leave out --pty"
    run -1 srun $RESTART -n1 true : -n1 true
    contains "$output" 'components joined by ":"'
    run -1 srun $RESTART -Z -w n1 true
    contains "$output" "leave out --no-allocate"
    run -1 srun $RESTART --clusters=other true
    contains "$output" "leave out --clusters"
    run -1 srun $RESTART -N3 --partition=nowhere true
    contains "$output" "nvalid partition"
}
