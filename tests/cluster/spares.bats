# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck disable=SC2016,SC2154
load helpers
load lives

SPARE=(--mesh-on-failure=restart --mesh-spares=1 --mesh-grace=1s)

# Only for tests that wait for this timeout, since healthy nodes must also answer within it.
LOST=--mesh-lost=5s

setup_file() {
    cluster_start --nodes 4
    install_live
}

setup() {
    test_setup
    smesh suspects --clear
}

suspects() {
    smesh suspects --json "$@" | jq -r '[.suspects[] | .node + ":" + .evidence[0].kind] | join(" ")'
}

@test "a new job gets extra nodes as spares, and inherited counts are reduced" {
    run -0 srun "${SPARE[@]}" -N2 -n4 sh -c 'live 0; squeue --noheader --jobs=$SLURM_JOB_ID --format=%N'
    equal "${lines[0]} $(nodes_of 0)" "n[1-3] n1 n1 n2 n2"
    rm up.*
    run -0 sbatch --parsable "${SPARE[@]}" -N4 -n8 -o out --wrap 'srun live 0'
    wait_for job_is "$output" COMPLETED
    equal "$(nodes_of 0 | wc -w) $(nodes_of 0 | xargs -n1 | sort -u | xargs)" "6 n1 n2 n3"
    equal "$(without_waiting <out)" ""
}

@test "a node on which the program fails is replaced, becomes a suspect, and is then a spare" {
    local program='live 0; [ $SLURMD_NODENAME != n2 ]'
    run -0 srun "${SPARE[@]}" -N3 -n6 --distribution=cyclic sh -c "$program"
    contains "$output" "n4 replaces n2, where 2 attempts failed"
    equal "$(nodes_of 2)" "n1 n3 n4 n1 n3 n4"
    equal "$(suspects)" n2:followed
    contains "$(smesh suspects)" "failed on it 2 times, and not on n3"

    rm up.*
    run -0 srun "${SPARE[@]}" -N3 sh -c "$program"
    equal "$(echo up.*) $(nodes_of 0)" "up.0.0 up.0.1 up.0.2 n1 n3 n4"
    smesh suspects --clear
    equal "$(suspects --all)" ""
}

@test "a program that fails everywhere, or on one rank, or once, makes no suspects" {
    run -1 srun "${SPARE[@]}" --mesh-restarts=2 -N2 false
    wait_for nodes_idle
    run -1 srun "${SPARE[@]}" -N2 sh -c '[ $MESH_RANK != 1 ]'
    contains "$output" "n3 replaces n2"
    run -0 srun "${SPARE[@]}" -N2 sh -c '[ $MESH_ATTEMPT.$MESH_RANK != 0.1 ]'
    equal "$(suspects --all)" ""
}

@test "the ranks of a first node that is cut off stop, and the next attempt has a new MASTER_ADDR" {
    need_network
    cluster_start --nodes 3 --network
    begin on_host login srun "${SPARE[@]}" --mesh-env=torch $LOST -N2 -n4 sh -c '
        [ $MESH_ATTEMPT = 0 ] || ! ps -o state= -p $(cut -d" " -f4 up.0.1) | grep -v Z || touch twice
        exec live 1'
    await_running 0 0-3
    node_partition n1
    finish
    [[ ! -e twice ]]
    equal "$status $(nodes_of 1)" "0 n2 n2 n3 n3"
    equal "$(fact master 0.3) $(fact master 1.3)" "$(host_address n1) $(host_address n2)"
    mesh_has "$JOB" '.attempts[0].verdict | [.kind, .nodes]' '["node-loss","n1"]'
    equal "$(suspects)" n1:lost
}

@test "a spare that is probed while the job is suspended is not taken for dead" {
    need_root
    printf '#!/bin/sh\n[ $SLURMD_NODENAME != n3 ] || { cd %q; : >probed; until [ -e go ]; do /bin/sleep 0.1; done; }\n' "$PWD" >prolog
    chmod +x prolog
    cluster_start --nodes 3 --conf "TaskProlog=$PWD/prolog"
    begin srun "${SPARE[@]}" $LOST -N2 live 1
    await_running 0 0-1
    node_kill n2
    wait_for test -e probed
    scontrol suspend "$JOB"
    run ! wait_for -t 6 grep "is dead" out
    touch go
    scontrol resume "$JOB"
    finish
    equal "$status $(nodes_of 1)" "0 n1 n3"
}

@test "a dead spare is skipped, no spare is used twice, and the shortage is reported" {
    cluster_start --nodes 5
    begin srun "${SPARE[@]}" $LOST --mesh-spares=2 -N3 live 1
    await_running 0 0-2
    node_kill n2 n3 n4
    finish
    ((status != 0))
    contains "$output" "the spare n4 is dead"
    equal "$(grep -c 'n5 replaces' out)" 1
    contains "$output" "no restart: no spare is left to replace n3"
    equal "$(suspects)" "n2:lost n3:lost n4:lost"
}

@test "a node that is dead before the ranks start is replaced" {
    need_long # srun tries to reach it for 10 s
    cluster_start --nodes 3
    node_kill n2
    run -0 srun "${SPARE[@]}" $LOST -N2 live 1
    equal "$(nodes_of 1)" "n1 n3"
}

@test "a batch job outlives a node that Slurm marks down" {
    cluster_start --nodes 3
    printf '#!/bin/sh\n#SBATCH -N3 -o out %s\nsrun live 1\n' "${SPARE[*]} --mesh-lost=60s" >job
    sbatch job
    await_running 0 0-1
    scontrol update nodename=n2 state=down reason=test
    wait_for job_is "$JOB" COMPLETED
    equal "$(nodes_of 1)" "n1 n3"
}

@test "srun's own job outlives a spare that Slurm marks down" {
    cluster_start --nodes 3
    begin srun "${SPARE[@]}" -N2 live 1
    await_running 0 0-1
    scontrol update nodename=n3 state=down reason=test
    kill -SEGV "$(fact pid 0.1)"
    finish
    equal "$status $(nodes_of 1)" "0 n1 n2"
    wait_for job_is "$JOB" COMPLETED
}

@test "a job whose batch host is down does not stay RUNNING" {
    cluster_start --nodes 3
    sbatch "${SPARE[@]}" $LOST --no-requeue -N3 -o out <<<$'#!/bin/sh\nsrun live 1'
    await_running 0 0-1
    wait_for 'node_pids n2 | xargs ps -o args= | grep "smesh-launcher sentry"'
    node_kill n1
    scontrol update nodename=n1 state=down reason=test
    wait_for '! job_is $JOB RUNNING'
}

@test "a job that may lack --no-kill is warned at the start" {
    run -0 salloc -N2 srun "${SPARE[@]}" true
    contains "$output" "unless this job has --no-kill"
    run -0 salloc -N2 --no-kill srun "${SPARE[@]}" true
    lacks "$output" "no-kill"
}

@test "a node that is lost under another policy is a suspect too" {
    cluster_start --nodes 2
    begin srun --mesh-on-failure=abort $LOST -N2 live 1
    await_running 0 0-1
    node_kill n2
    finish
    wait_for 'equal "$(suspects)" n2:lost'
}

@test "spares that cannot work are refused before launch" {
    run -1 salloc -N2 srun "${SPARE[@]}" --mesh-spares=2 live 0
    contains "$output" "leaves no node to work on"
    run -1 sbatch -N1 --mesh-spares=1 --wrap true
    contains "$output" "leaves no node to work on"
    run -1 salloc -N2 srun "${SPARE[@]}" -N2 live 0
    contains "$output" "ask for a job with 3"
    run -1 srun "${SPARE[@]}" -n8 live 0
    contains "$output" "add -N or --ntasks-per-node"
    run -1 srun --mesh-spares=1 --mesh-on-failure=respawn live 0
    contains "$output" "never moves a rank to a spare"
    [[ ! -e up.0.0 ]]
}

@test "a step that asks for all the job's nodes runs without the spares that it inherits" {
    run -0 salloc -N2 --mesh-spares=1 --mesh-on-failure=restart srun -N2 printenv SLURMD_NODENAME
    contains "$output" "this step has no spares: its own -N or -n leaves no room"
    equal "$(grep -c '^n[0-9]$' <<<"$output")" 2
}

@test "a lost node is replaced in a job whose first attempt holds all its memory, counted by CPU" {
    cluster_start --nodes 3
    sbatch --exclusive -N3 -o out "${SPARE[@]}" $LOST --wrap 'srun live 1'
    await_running 0 0-1
    node_freeze n2
    wait_for test -e up.1.0 -a -e up.1.1 || { cat out && false; }
    node_thaw n2
    equal "$(nodes_of 1) $(suspects)" "n1 n3 n2:lost"
    lacks "$(<out)" "Unable to create step"
}

@test "steps that slurmctld refuses make no node lost or suspect" {
    # The job's own step and two attempts are granted, and then neither a probe nor an attempt.
    cluster_start --nodes 3 --conf MaxStepCount=3
    run -1 srun "${SPARE[@]}" --mesh-lost=3s --mesh-restarts=2 -N2 sh -c '[ $SLURMD_NODENAME != n2 ]'
    contains "$output" "Slurm refuses a step on n3: Step limit reached"
    contains "$output" "attempt 2 was the last"
    lacks "$output" " lost"
    lacks "$output" " dead"
    equal "$(suspects --all)" ""
}

# Prints Slurm's variables in a rank, except those that differ from step to step.
SHOW='env | grep ^SLURM | grep -vE "(JOB|STEP)_?ID=|SLUID|PORT|PID|_TIME=|_PACK_|DISTRIBUTION|_MESH_|SPANK" | sort'

@test "after a replacement, ranks see the variables of a job that has only the working nodes" {
    local counts=(--ntasks-per-node=2 -c2) program="$SHOW"' >$0.$MESH_RANK; [ $SLURMD_NODENAME != n1 ]'
    srun --mesh -N2 -w 'n[2-3]' "${counts[@]}" sh -c "$program" plain
    wait_for nodes_idle
    run -0 srun "${SPARE[@]}" --mesh-restarts=1 -N2 "${counts[@]}" sh -c "$program" swapped
    contains "$output" "n3 replaces n1"
    diff plain.0 swapped.0
    diff plain.3 swapped.3
    grep -x SLURM_NODEID=0 swapped.0
}

@test "after a replacement, a step that a rank starts has the shape of the mesh" {
    run -0 salloc -N3 -n6 "${SPARE[@]}" --mesh-restarts=1 srun sh -c '
        [ $MESH_ATTEMPT.$MESH_RANK = 1.0 ] && srun --overlap --mem=0 printenv SLURMD_NODENAME >inner
        [ $SLURMD_NODENAME != n1 ]'
    contains "$output" "n1, the job's first host, runs no rank"
    equal "$(sort inner | uniq -c | awk '{ print $1 }' | xargs)" "2 2"
}

@test "ranks share CPUs on a spare that has too few, with a warning" {
    run -0 salloc -N3 -n7 "${SPARE[@]}" --mesh-restarts=1 srun sh -c '
        live 0; [ -z "$SLURM_OVERCOMMIT" -a $SLURMD_NODENAME != n1 ]'
    contains "$output" "the ranks share CPUs"
    equal "$(nodes_of 1)" "n2 n2 n3 n3"
}

@test "a script that counts the spares runs without them, and the warning gives the fix" {
    run -0 salloc -N3 "${SPARE[@]}" sh -c 'srun sh -c "live 0" --nnodes=$SLURM_NNODES'
    contains "$output" 'this step has no spares: --nnodes=3 counts the spares too: write $((SLURM_NNODES - 1))'
    equal "$(nodes_of 0)" "n1 n2 n3"
    run -0 salloc -N3 -n6 "${SPARE[@]}" sh -c 'srun -n$SLURM_NTASKS live 0'
    equal "$(nodes_of 0)" "n1 n1 n2 n2 n3 n3"
    rm up.*
    run -1 salloc -N3 sh -c "NUM_NODES=\$SLURM_NNODES srun ${SPARE[*]} live 0"
    contains "$output" "srun: error: NUM_NODES=3 counts the spares too"
    [[ ! -e up.0.0 ]]
}

@test "the node that a script has made the master keeps its ranks" {
    local program='live 0; [ $SLURMD_NODENAME != n1 -o $MESH_ATTEMPT = 2 ]'
    run -0 salloc -N3 "${SPARE[@]}" srun sh -c "$program" --rdzv-endpoint=n1:29500
    contains "$output" "n1 keeps its ranks, since --rdzv-endpoint points to it"
    equal "$(nodes_of 2)" "n1 n2"

    srun "${SPARE[@]}" -N1 sh -c '[ $SLURMD_NODENAME != n1 ]'
    equal "$(suspects)" n1:followed
    run -0 salloc -w 'n[1-3]' "${SPARE[@]}" env MASTER_ADDR=192.0.2.1 srun live 0
    contains "$output" "n1 keeps its ranks, since MASTER_ADDR points to it"
    equal "$(nodes_of 0)" "n1 n2"
}

@test "a probe takes no option from the user's variables" {
    printf '#!/bin/sh\n[ $SLURM_JOB_NAME$SLURMD_NODENAME = mesh-proben2 ] && env >%q/probe\ntrue\n' "$PWD" >prolog
    chmod +x prolog
    cluster_start --nodes 2 --conf "TaskProlog=$PWD/prolog"
    PYXIS_CONTAINER_IMAGE=image SLURM_SPANK_other=1 SLURM_UNBUFFEREDIO=1 \
        srun "${SPARE[@]}" --mesh-restarts=1 -N1 sh -c '[ $SLURMD_NODENAME$PYXIS_CONTAINER_IMAGE = n2image ]'
    grep -x SLURMD_NODENAME=n2 probe
    run -1 grep -E 'PYXIS|SPANK_other|UNBUFFEREDIO' probe
}

@test "a site's spares and restarts are dropped for a job that cannot have them" {
    cluster_start --nodes 2 --plugin-args "spares=5 on-failure=restart"
    run -0 srun --mesh -N2 live 0
    contains "$output" "this step has no spares"
    equal "$(nodes_of 0)" "n1 n2"
    wait_for '! squeue --noheader | grep .'
    run -0 srun --mesh echo ran
    equal "$output" ran
    run -0 sbatch --wait --mesh -N1 -o out --wrap 'srun echo ran'
    grep -x ran out
    run -0 srun --mesh --distribution=arbitrary -w n1 echo ran
    contains "$output" "this step has no spares"
    SLURM_CLUSTERS=other run srun --mesh true
    contains "$output" "the ranks run once"
}

@test "a job whose GPUs or tasks are not counted by node gets a warning about them" {
    cluster_start --nodes 3 --gpus 2
    timeout 100 sbatch --wait -N3 -n6 --gpus=6 "${SPARE[@]}" -o out --wrap 'srun echo ran'
    equal "$(grep -cx ran out)" 6
    contains "$(<out)" "--gpus counts those of the spares too"
    sbatch --wait -N3 -n5 "${SPARE[@]}" -o out --wrap 'srun echo ran'
    equal "$(grep -cx ran out)" 3
    contains "$(<out)" "3 of the job's 5 tasks run"
}

@test "small steps run side by side in a job with spares, and can still move" {
    run -0 salloc -Q -N3 --ntasks-per-node=1 "${SPARE[@]}" bash -c '
        for i in 1 2; do
            srun -N1 -n1 --exact --mem=10 timeout 30 sh -c \
                "touch up$i; until [ -e up1 -a -e up2 ]; do sleep 0.1; done" || touch stuck &
        done
        wait
        srun -N1 -n1 --mesh-restarts=1 sh -c "echo \$SLURMD_NODENAME >>nodes; [ \$MESH_ATTEMPT = 1 ]"'
    [[ ! -e stuck ]]
    lacks "$output" "exit 124"
    equal "$(grep -c replaces <<<"$output")" 1
    equal "$(sort -u nodes | wc -l)" 2
}

@test "the steps after a loss start at once, and keep their size" {
    cluster_start --nodes 3
    cat >job.sh <<'END'
#!/bin/bash
srun --mesh-lost=5s sh -c '[ $MESH_ATTEMPT = 0 ] || exit 0; touch up$SLURM_PROCID; sleep 600'
srun printenv SLURMD_NODENAME >second
touch between
until [[ -e down ]]; do sleep 0.1; done
srun printenv SLURM_JOB_NODELIST >third
END
    sbatch -N3 --ntasks-per-node=1 "${SPARE[@]}" -o out job.sh
    wait_for test -e up0 -a -e up1
    node_kill n2
    wait_for test -e between
    equal "$(sort second | xargs)" "n1 n3"
    scontrol update nodename=n2 state=down reason=test
    touch down
    wait_for '! squeue --noheader --states=RUNNING | grep .'
    equal "$(xargs <third)" "n[1,3] n[1,3]"
}

@test "Ctrl-C after a replacement does not make the replaced node a suspect" {
    begin srun "${SPARE[@]}" -N2 sh -c '
        [ $SLURMD_NODENAME != n2 ] || exit 1
        trap "exit 0" TERM INT; live 0; while :; do sleep 0.1; done'
    await_running 2 0-1
    wait_for "kill -INT $BEGUN; is_gone $BEGUN"
    finish
    lacks "${output#*restart 2 of 3}" "failed"
    equal "$(suspects --all)" ""
    wait_for job_is "$JOB" CANCELLED
}

@test "with a state directory that hangs, a spare is chosen and used" {
    mkdir -p "state/$CLUSTER_NAME"
    mkfifo "state/$CLUSTER_NAME/suspects" # which blocks whoever opens it
    run -0 salloc -N2 --no-kill env SMESH_STATE_DIR="$PWD/state" \
        srun "${SPARE[@]}" sh -c 'live 0; [ $SLURMD_NODENAME != n1 ]'
    contains "$output" "without regard to suspects: the state folder does not answer"
    contains "$output" "the evidence against n1 is not kept"
    equal "$(nodes_of 2)" n2
}

# after_replacement LINE: runs a batch script whose ranks fail on n1, and leaves its output in `out`.
after_replacement() {
    smesh suspects --clear
    echo 'import os; os.environ["SLURMD_NODENAME"] == "n1" and os._exit(7)' >fault.py
    printf '#!/bin/bash\n#SBATCH -N3 --ntasks-per-node=1 --mesh-restarts=1 %s\n%s\n' "${SPARE[*]}" "$1" >job
    PATH=${FRAMEWORKS_PYTHON%/*}:$PATH OMP_NUM_THREADS=1 JAX_PLATFORMS=cpu sbatch --wait -o out job ||
        { cat out && false; }
    contains "$(<out)" "n3 replaces n1"
    equal "$(grep -o 'rank . of . ran' out | sort | paste -sd,)" "rank 0 of 2 ran,rank 1 of 2 ran"
}

@test "torchrun, Lightning and JAX find their master after its node is replaced" {
    need_long
    need_network
    need_frameworks
    cluster_start --nodes 3 --network
    cat >with_torchrun.py <<'END'
import fault, torch.distributed as d
d.init_process_group("gloo")
d.barrier()
print(f"rank {d.get_rank()} of {d.get_world_size()} ran")
END
    cat >with_lightning.py <<'END'
import fault, os, lightning, torch
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)
    def training_step(self, batch, index):
        return self.layer(batch).sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
trainer = lightning.Trainer(accelerator="cpu", devices=1, strategy="ddp", max_epochs=1, logger=False,
                            num_nodes=int(os.environ["SLURM_JOB_NUM_NODES"]), enable_progress_bar=False)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.rand(8, 2)))
print(f"rank {trainer.global_rank} of {trainer.world_size} ran")
END
    cat >with_jax.py <<'END'
import fault, jax
jax.distributed.initialize()
print(f"rank {jax.process_index()} of {jax.process_count()} ran")
END
    after_replacement "srun bash -c 'torchrun --nnodes=\$SLURM_JOB_NUM_NODES --node-rank=\$SLURM_NODEID \
        --master-addr=\$(scontrol show hostnames \$SLURM_JOB_NODELIST | head -1) with_torchrun.py'"
    after_replacement "srun python with_lightning.py"
    after_replacement "srun python with_jax.py"
}
