#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# The private cluster on which all other tests rest.
# shellcheck disable=SC2016

load helpers

gone() {
    ! ps -o state= -p "$1" | grep -v Z
}

@test "run gives a command's output and status, and nothing else" {
    run -3 "$SOURCE_DIR/contrib/mesh-sandbox" run --nodes 2 -- \
        sh -c 'srun -N2 printenv SLURMD_NODENAME | sort; exit 3'
    equal "$output" $'n1\nn2'
}

@test "a wrong option is refused in one line" {
    run -2 "$SOURCE_DIR/contrib/mesh-sandbox" run --nodes many -- true
    equal "$output" "mesh-sandbox: --nodes takes a number from 1 to 149"
}

@test "a sandbox that is killed leaves nothing behind, not even a job's daemon" {
    run -137 "$SOURCE_DIR/contrib/mesh-sandbox" run --nodes 1 -- sh -c '
        echo "$CLUSTER_DIR" >directory
        srun env -i sh -c "setsid sleep 600 <&- >&- 2>&- & echo \$! >daemon"
        kill -KILL $PPID'
    wait_for test ! -e "$(<directory)"
    gone "$(<daemon)"
}

@test "options shape the nodes and slurm.conf, and outlast a restart of slurmctld" {
    cluster_start --nodes 3 --cpus 4,2 --gpus 2,0 --conf DefMemPerCPU=7 --slurmctld-wrapper A=b
    job=$(sbatch --parsable --gpus=2 --wrap 'sleep 600')
    wait_for job_is "$job" RUNNING
    slurmctld_restart
    job_is "$job" RUNNING
    equal "$(sinfo -hN -o '%N %c %G')" $'n1 4 gpu:2\nn2 2 (null)\nn3 2 (null)'
    contains "$(scontrol show job "$job")" MinMemoryCPU=7M
    grep -qzx A=b "/proc/$(slurmctld_pid)/environ"
}

@test "a job that waits for the end of the one before has the same output as one that does not" {
    cluster_start --nodes 1
    srun --exclusive sleep 600 &>/dev/null 3>&- &
    first=$CLUSTER_FIRST_JOB
    ((first > 1))
    wait_for job_is "$first" RUNNING
    { wait_for job_is $((first + 1)) PENDING && scancel "$first"; } 3>&- &
    run -0 srun --exclusive sh -c 'echo one; echo "srun: two" >&2'
    equal "$(sort <<<"$output")" $'one\nsrun: two'
    equal "${#lines[@]}" 2
}

@test "a node is frozen, thawed and killed with its ranks, and alone" {
    cluster_start --nodes 2
    # A job for each, since srun may end a whole step when it loses one of its nodes.
    for node in n1 n2; do
        srun -w $node sh -c 'echo $$ >$SLURMD_NODENAME; exec sleep 600' &>/dev/null 3>&- &
    done
    wait_for test -s n1 -a -s n2
    node_freeze n2
    wait_for 'ps -o state= -p "$(<n2)" | grep T'
    node_thaw n2
    wait_for 'ps -o state= -p "$(<n2)" | grep S'
    node_kill n2
    gone "$(<n2)"
    run ! gone "$(<n1)"
}

@test "nodes with networks of their own can be cut off and healed" {
    need_network
    cluster_start --nodes 2 --network
    equal "$(as_user nobody srun -N2 sh -c 'echo $(hostname) $(id -un)' | sort)" \
        $'n1 nobody\nn2 nobody'
    node_partition n2
    run ! on_host n2 timeout 1 bash -c ": </dev/tcp/login/$CLUSTER_PORT"
    node_heal n2
    wait_for srun -w n2 true
}

@test "steps can be tracked with cgroups" {
    need_cgroup
    cluster_start --nodes 1 --cgroup
    contains "$(srun grep freezer /proc/self/cgroup)" /step_0
}

@test "stopping a cluster, or none, spares the processes of another" {
    SLURM_CONF=/tmp/mesh.theirs/etc/slurm.conf sleep 600 3>&- &
    other=$!
    cluster_stop
    cluster_start --nodes 1
    cluster_stop
    run ! gone "$other"
    kill "$other"
}

@test "stopping a cluster ends a job that cgroups hold suspended" {
    need_cgroup
    cluster_start --nodes 1 --cgroup
    job=$(sbatch --parsable --wrap 'echo $$ >rank; exec sleep 600')
    wait_for test -s rank
    scontrol suspend "$job"
    wait_for grep -x FROZEN "$FREEZER$(sed -n 's/^[0-9]*:freezer://p' "/proc/$(<rank)/cgroup")/freezer.state"
    cluster_stop
    gone "$(<rank)"
}
