# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck disable=SC2016
load helpers

NODES=(--nodes 3 --gpus "4,2,0" --cpus 8)

setup_file() {
    cluster_start "${NODES[@]}"
    use_examples
}

# For tests of how a job is sized where slurmctld does not place the bundles itself.
on_stock_slurm() {
    [[ ${SANDBOX_SCHEDULER:-off} == off ]] || cluster_start "${NODES[@]}" --scheduler=off
}

# Starts a job, in which the test's later commands run.
enter_job() {
    SLURM_JOB_ID=$(sbatch --parsable -o /dev/null "$@" --wrap 'sleep 300')
    export SLURM_JOB_ID
    wait_for job_is "$SLURM_JOB_ID" RUNNING
}

# ranks WORDS OPTION...: prints WORDS as each rank's shell expands them, in the order of the ranks.
ranks() {
    local words=$1
    shift
    srun -Q "$@" sh -c "echo \$MESH_RANK $words" >ranks.out || return
    sort -n ranks.out | cut -d' ' -f2- | paste -sd';'
}

allocation_of() {
    wait_for '! squeue --noheader --states=COMPLETING | grep .' || return
    salloc -Q "$@" sh -c 'scontrol show job -d $SLURM_JOB_ID' | sed -n 's/^ *Nodes=//p'
}

newest_job() {
    squeue --noheader --states=all --format=%A | sort -n | tail -n 1
}

@test "the same bundles always get the placement that smesh plan shows" {
    local spec=2:cpu=5+3:cpu=2:gpu=1+cpu=1 planned
    enter_job -N3 --exclusive
    planned=$(smesh plan --bundles=$spec --json | jq -r '[.placement[].node] | join(";")')
    equal "$(ranks '$SLURMD_NODENAME' --mesh-bundles=$spec)" "$planned"
    equal "$(ranks '$SLURMD_NODENAME' --mesh-bundles=$spec)" "$planned"
}

@test "nodes with 4, 2 and no GPUs are each used to their own size" {
    local words='$SLURMD_NODENAME $LOCAL_RANK/$LOCAL_WORLD_SIZE $CUDA_VISIBLE_DEVICES'
    export SMESH_ENV=torch
    enter_job -N3 --exclusive
    equal "$(ranks "$words" --mesh-bundles=6:gpu=1)" \
        "n1 0/4 0;n1 0/4 1;n1 0/4 2;n1 0/4 3;n2 0/2 0;n2 0/2 1"
    equal "$(ranks "$words" --mesh-bundles=6:gpu=1:cpu=1+cpu=8 | tr ';' '\n' | sort | paste -sd';')" \
        "n1 0/4 0;n1 0/4 1;n1 0/4 2;n1 0/4 3;n2 0/2 0;n2 0/2 1;n3 0/1"
}

@test "four quarter GPUs share one of the job's devices, and a whole GPU gets another" {
    sbatch -o /dev/null -w n1 --gres=gpu:2 --wrap 'sleep 300'
    enter_job -w n1 --gres=gpu:2
    run -0 ranks '$CUDA_VISIBLE_DEVICES$ROCR_VISIBLE_DEVICES$ZE_AFFINITY_MASK' \
        --mesh-bundles=4:gpu=0.25+gpu=1
    [[ $output == "222;222;222;222;333" || $output == "333;333;333;333;222" ]]
}

@test "a bundle without a GPU sees none" {
    equal "$(ranks '"<${CUDA_VISIBLE_DEVICES-unset}>"' --mesh-bundles=cpu=1+gpu=1)" "<>;<0>"
}

@test "meshes that run at once have CPUs and GPUs of their own" {
    local name show='echo $MESH_CPUS $CUDA_VISIBLE_DEVICES $(taskset -cp $$ | cut -d: -f2) >$MESH_NAME
        until [ -s a ] && [ -s b ]; do sleep 0.1; done'
    (($(env -u OMP_NUM_THREADS nproc) > 1)) || skip "needs two CPUs"
    enter_job -w n1 -c2 --gres=gpu:2
    for name in a b; do
        srun --mesh=$name --mesh-bundles=cpu=1:gpu=1 sh -c "$show" &
    done
    wait
    equal "$(cut -d' ' -f1,2 a b | sort | paste -sd';')" "0 0;1 1"
    equal "$(cut -d' ' -f3 a b | grep -x '[0-9]*' | sort -u | wc -l)" 2
}

@test "roles have their own ranks, hosts and commands, also with --export=NONE" {
    enter_job -n24
    printf '%s\n' '0 /bin/echo head' '1-2 /usr/bin/printenv MESH_ROLE' >commands
    run -0 env SLURM_NTASKS=24 srun -l --multi-prog --mesh-bundles=role=h+2:role=w:cpu=1 commands
    equal "$(sort <<<"$output" | paste -sd';')" "0: head;1: w;2: w"
    srun --export=NONE --mesh-strategy=STRICT_SPREAD --mesh-bundles=role=a-b:cpu=1+role=c:cpu=1+role=a-b:cpu=1 \
        /bin/sh -c 'echo $MESH_RANK $MESH_ROLE $MESH_ROLE_RANK/$MESH_ROLE_SIZE $MESH_HOSTS_A_B' >out
    equal "$(sort out | paste -sd';')" "0 a-b 0/2 n[1,3];1 c 0/1 n[1,3];2 a-b 1/2 n[1,3]"
}

@test "bundles that can never fit in the job are refused at once, in one line" {
    enter_job -N1 -c2
    run -1 srun --mesh-bundles=gpu=1 true
    equal "${#lines[@]}" 1
    contains "$output" gpu
}

@test "a step that has to wait says why, lets others pass, and starts when there is room" {
    enter_job -N1 -c3
    srun --mesh-bundles=cpu=2 sh -c 'touch up; until [ -e go ]; do sleep 0.1; done' &
    wait_for test -e up
    srun --mesh-bundles=cpu=2 touch late 2>stderr &
    wait_for grep -q 'waiting: .*cpu' stderr
    run -0 srun --mesh-bundles=cpu=1 true
    run -1 srun --immediate --mesh-bundles=cpu=2 true
    contains "$output" "would have to wait"
    [[ ! -e late ]]
    touch go
    wait
    [[ -e late ]]
}

@test "smesh stop or a release ends an srun that still waits for its lease" {
    enter_job -N1 -c2
    local lease first second third
    lease=$(smesh lease acquire --bundles=cpu=2)
    srun --mesh=first --mesh-lease="$lease" sh -c 'touch up; exec sleep 280' &
    first=$!
    wait_for test -e up
    srun --mesh=second --mesh-bundles=cpu=1 touch ran 2>second &
    second=$!
    srun --mesh=third --mesh-lease="$lease" touch ran 2>third &
    third=$!
    wait_for 'grep -q waiting second && grep -q waiting third'
    run -1 smesh stop --name=second --ranks=0
    contains "$output" "leave out --ranks"
    equal "$(smesh stop --name=second --reason=enough --json | jq -c .stopped)" '["second"]'
    wait "$second" && false
    contains "$(<second)" "stopped while it waited for its lease: enough"
    srun --mesh-bundles=cpu=1 touch ran 2>fourth &
    wait_for grep -q waiting fourth
    smesh lease release "$(smesh lease list --json | jq -r '.leases[1].id')"
    wait_for grep -q "was released" fourth
    equal "$(smesh stop --all --json | jq -c .stopped)" '["third","first"]'
    wait "$third" && false
    wait "$first" || true
    [[ ! -e ran ]]
    equal "$(smesh lease list --json | jq -c '[.leases[].id]')" "[\"$lease\"]"
}

@test "-w and -x choose among the job's nodes, and the bundles override resource options" {
    enter_job -N3
    equal "$(ranks '$SLURMD_NODENAME' -w n2 --mesh-bundles=cpu=1)" n2
    equal "$(ranks '$SLURMD_NODENAME' -x 'n[1-2]' --mesh-bundles=cpu=1)" n3
    run -1 srun -x 'n[1-3]' --mesh-bundles=cpu=1 true
    contains "$output" "on the nodes that the step may use"
    run -0 srun -c4 --mesh-bundles=cpu=1 true
    contains "$output" "--cpus-per-task has no effect"
}

@test "-w and -x may name files, also with spares" {
    enter_job -N3 -c2
    printf '# bad nodes\nn[1-2] # both\n' >bad
    printf 'n2*2\nn2\n' >good
    equal "$(ranks '$SLURMD_NODENAME' -x ./bad --mesh-bundles=cpu=1)" n3
    equal "$(ranks '$SLURMD_NODENAME' -w ./good --mesh-bundles=cpu=1)" n2
    equal "$(ranks '$SLURMD_NODENAME' -x ./good --mesh-spares=1 --mesh-on-failure=restart)" n1
}

@test "a step runs on a lease, or on its first bundles, and never on more" {
    local lease
    enter_job -w n1 -c4
    lease=$(smesh lease acquire --bundles=cpu=1+role=r:cpu=2)
    equal "$(ranks '$MESH_CPUS$MESH_ROLE' --mesh-lease="$lease")" "0;1-2r"
    equal "$(ranks '$MESH_CPUS' -n1 --mesh-lease="$lease")" 0
    run -1 srun -n3 --mesh-lease="$lease" true
    contains "$output" "-n 3 is more than lease $lease has bundles"
    run -1 srun --mesh-lease="$lease" --mesh-bundles=cpu=1 true
    contains "$output" "not both"
}

@test "a new job has equal nodes that hold the bundles" {
    equal "$(allocation_of --mesh-bundles=3:cpu=0.5:gpu=0.5:mem=1G -w n2)" \
        "n2 CPU_IDs=0-1 Mem=3072 GRES=gpu:2(IDX:0-1)"
    equal "$(allocation_of --mesh-bundles=4:cpu=3)" "n[1-2] CPU_IDs=0-5 Mem=600 GRES="
    equal "$(allocation_of --mesh-bundles=3:cpu=1 --mesh-strategy=spread)" \
        "n[1-3] CPU_IDs=0 Mem=100 GRES="
    equal "$(allocation_of --mesh-bundles=2:gpu=1 --gres=gpu:1)" \
        "n[1-2] CPU_IDs=0 Mem=100 GRES=gpu:1(IDX:0)"
    equal "$(ranks '$SLURMD_NODENAME' --mesh-bundles=gpu=2+gpu=4)" "n2;n1"
}

@test "options about tasks never make a new job too small for its bundles" {
    on_stock_slurm
    local option spec=2:cpu=2:gpu=1:mem=1G+cpu=1
    for option in -n3 -c2 --ntasks-per-node=2 --ntasks-per-socket=1 --hint=nomultithread \
        --threads-per-core=1 --overcommit; do
        equal "$option $(allocation_of "$option" -w n2 --mesh-bundles=$spec)" \
            "$option n2 CPU_IDs=0-4 Mem=2148 GRES=gpu:2(IDX:0-1)"
    done
    equal "$(ranks '$MESH_CPUS' -c2 --mesh-bundles=3:cpu=1)" "0;1;2"
    equal "$(ranks '$MESH_CPUS' -n2 --mesh-bundles=2:cpu=5:gpu=1)" "0-4;0-4"
    for option in --cpus-per-gpu --gpus-per-task --mem-per-gpu --ntasks-per-gpu; do
        run -1 salloc "$option=1" --mesh-bundles=$spec true
        contains "$output" "leave out $option"
    done
}

@test "a rank on a bundle can run srun, with bundles or without" {
    enter_job -w n1 -c4
    equal "$(srun --mesh-bundles=cpu=1 srun --overlap -n1 echo plain)" plain
    equal "$(srun --mesh-bundles=cpu=1 srun --mesh-bundles=cpu=2 printenv MESH_CPUS)" 1-2
}

@test "a script inherits its bundles, whose file may be gone, unless an srun has its own -n" {
    local job
    echo '{"bundles": [{"CPU": 2, "count": 2}], "strategy": "STRICT_SPREAD"}' >bundles.json
    cat >script <<'END'
#!/bin/sh
#SBATCH --mesh-bundles=@bundles.json -x n1 # a comment
srun sh -c 'echo $SLURMD_NODENAME $MESH_CPUS' | sort
srun -n3 sh -c 'echo $MESH_SIZE$MESH_CPUS' | uniq
END
    job=$(sbatch --parsable --hold -o out script)
    rm bundles.json
    scontrol release "$job"
    wait_for job_is "$job" COMPLETED
    equal "$(without_waiting <out | paste -sd';')" "n2 0-1;n3 0-1;3"
}

@test "for a script on standard input, sbatch prints the options that it needs" {
    run -0 sbatch --test-only --mesh-bundles=2:cpu=2:gpu=1 <<<$'#!/bin/sh\nsrun true'
    contains "$output" "--nodes=1 --mincpus=4 --gres=gpu:2"
}

@test "bad requests are refused by name and position, before there is a job" {
    on_stock_slurm
    local before options reason
    before=$(newest_job)
    echo '[{"CPU": 1}, {"GPU": -1}]' >bad.json
    while IFS='|' read -r options reason; do
        for tool in srun salloc 'sbatch --wrap'; do
            # shellcheck disable=SC2086
            run -1 ${tool% *} $options ${tool#"${tool% *}"} true </dev/null
            equal "${#lines[@]}" 1
            contains "$output" "$reason"
        done
    done <<'END'
--mesh-bundles=|no bundles
--mesh-bundles=role=head|empty head
--mesh-bundles=cpu=1+role=x|group 2
--mesh-bundles=cpu=1+cpu=-1|group 2, column 7
--mesh-bundles=cpu=nan|group 1
--mesh-bundles=cpu=99999999999999999999|group 1
--mesh-bundles=gpu=1.5|fraction above one
--mesh-bundles=cpu=1 --mesh-strategy=tight|tight
--mesh-bundles=2:cpu=1 -n3|-n 3 disagrees
--mesh-bundles=@bad.json|bad.json
--mesh-bundles=@absent.json|absent.json
--mesh-bundles=7:gpu=1|gpu is short
--mesh-bundles=seat=1|seat
--mesh-bundles=3:cpu=8 -N2|more than 2 nodes
END
    equal "$(newest_job)" "$before"
}

@test "a job is sized for the first of its partitions that holds the bundles" {
    scontrol create partitionname=plain nodes=n3
    run srun -Q -p plain,main --mesh-bundles=gpu=3 printenv SLURMD_NODENAME
    wait_for scontrol delete partitionname=plain
    equal "$output" n1
}

@test "where the site hides its nodes, a job is sized from -N, or else by the strategy" {
    need_root
    cluster_start "${NODES[@]}" --conf PrivateData=jobs,nodes,partitions
    nodes_used() {
        as_user nobody srun -Q "$@" printenv SLURMD_NODENAME >used && sort -u used | wc -l
    }
    equal "$(nodes_used --mesh-bundles=2:cpu=3:gpu=1)" 1
    equal "$(nodes_used --mesh-bundles=4:cpu=4:mem=1G -N2)" 2
    equal "$(nodes_used --mesh-bundles=2:cpu=3+2:cpu=1 --mesh-strategy=spread -w n1,n2)" 2
    equal "$(nodes_used --mesh-bundles=3:cpu=1 --mesh-strategy=strict-spread)" 3
}

@test "a restart keeps the bundles' placement, and moves them from a failing node to a spare" {
    run -0 srun -Q --mesh-on-failure=restart --mesh-spares=1 --mesh-strategy=strict-spread \
        --mesh-bundles=2:cpu=2 sh -c '[ $SLURMD_NODENAME != n2 ] &&
            echo $MESH_RANK $SLURMD_NODENAME $MESH_CPUS >rank$MESH_RANK'
    contains "$output" "n3 replaces n2"
    equal "$(cut -d' ' -f2- rank0 rank1 | sort | paste -sd';')" "n1 0-1;n3 0-1"
}

@test "the example of learners and actors runs" {
    run -0 srun -Q --mesh-env=torch --mesh-bundles=2:role=learner:cpu=2:gpu=1+8:role=actor:cpu=0.5:gpu=0.25 \
        env LEARNER_HOST=127.0.0.1 "$PYTHON" "$EXAMPLES/learners.py"
    equal "$(grep -c 'learner . heard from 4 actors' <<<"$output")" 2
}

@test "the example of a sweep runs every task" {
    run -0 salloc -Q -N2 -c2 "$EXAMPLES/sweep.sh" 12
    equal "$(grep -c '^task' <<<"$output")" 12
}
