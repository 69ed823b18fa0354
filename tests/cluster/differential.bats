#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# --mesh alone changes nothing: programs that others wrote, launched as their manuals advise, give
# the same output, exit code, job state and environment with it as without it.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2317

load helpers
load differential

BATS_TEST_TIMEOUT=900

# The frameworks find the first node by its name, so each node needs one.
setup_file() {
    need_network
    cluster_start --nodes 2 --network --conf SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
    export PROGRAMS=$SOURCE_DIR/tests/cluster/programs/differential
    export PYTHONPATH=$PROGRAMS TMPDIR=$WORK
    export OMPI_MCA_mpi_yield_when_idle=1 HF_HUB_OFFLINE=1 JAX_PLATFORMS=cpu
}

use_frameworks() {
    need_frameworks
    PATH=$PATH:${FRAMEWORKS_PYTHON%/*}
}

@test "a process has the same signals, limits, descriptors and input" {
    compare "input: a line" 3 <<'END'
#SBATCH -N2 --ntasks-per-node=2
exec <<<"a line"
srun --label bash -c '
    env >env.$SLURM_PROCID
    grep -E "^(Sig(Blk|Ign)|Umask|Groups|Cpus_allowed_list|NoNewPrivs|Seccomp|TracerPid):" /proc/self/status
    cat /proc/self/{limits,oom_score_adj}
    nice
    ls /proc/self/fd
    stat --dereference --format=%F /proc/self/fd/[012]
    ps -o comm= -p $PPID
    echo "input: $(cat)"
    echo "to standard error" >&2
    [[ $OUTCOME.$SLURM_PROCID != failure.1 ]] || { echo "planted fault" >&2; exit 3; }'
END
}

@test "a job that submits jobs: they run or not as their dependencies say, and inherit nothing of ours" {
    cat >child <<'END'
#!/bin/bash
#SBATCH -N1 -n2 --kill-on-invalid-dep=yes --open-mode=append --output=out --error=err
env >child.$1
srun sh -c 'env >child.$0.$SLURM_PROCID' "$1"
END
    compare "submitted" 3 <<'END'
#SBATCH -n1
srun bash -c '
    env >env.0
    for when in afterok afternotok; do sbatch --quiet --dependency=$when:$SLURM_JOB_ID ../child $when; done
    echo submitted
    [[ $OUTCOME == success ]] || { echo "planted fault" >&2; exit 3; }'
END
    [[ -s sbatch/child.afternotok.1 && ! -e sbatch/child.afterok ]]
}

@test "MPICH under srun" {
    need_mpi
    compile_mpi differential/with_mpi.c
    compare "rank 1 of 2: 3" 3 <<'END'
#SBATCH -N2
srun --mpi=pmi2 with_mpi
END
}

@test "MPICH's mpirun" {
    need_mpi
    compile_mpi differential/with_mpi.c
    compare "rank 3 of 4: 10" 3 sbatch <<'END'
#SBATCH -N2 --ntasks-per-node=2
mpirun.mpich with_mpi
END
}

@test "Open MPI's mpirun" {
    need_openmpi
    compile_openmpi differential/with_mpi.c
    compare "rank 3 of 4: 10" 3 sbatch <<'END'
#SBATCH -N2 --ntasks-per-node=2
mpirun.openmpi with_mpi
END
}

@test "mpi4py under srun" {
    need_mpi4py
    need_pmix
    compare "rank 1 of 2: 3" 1 <<'END'
#SBATCH -N2
srun --mpi=pmix "$PYTHON" "$PROGRAMS/with_mpi4py.py"
END
}

@test "LAMMPS under srun" {
    need_lammps
    need_pmix
    UNSTEADY_LINES='CPU = |Loop time' compare "on 2 procs for 20 steps with 256 atoms" 1 <<'END'
#SBATCH -N2
srun --mpi=pmix lmp -in "$PROGRAMS/argon.lmp"
END
}

@test "LAMMPS under mpirun" {
    need_lammps
    need_openmpi
    UNSTEADY_LINES='CPU = |Loop time' compare "on 2 procs for 20 steps with 256 atoms" 1 sbatch <<'END'
#SBATCH -N2 --ntasks-per-node=1
mpirun.openmpi lmp -in "$PROGRAMS/argon.lmp"
END
}

@test "submitit" {
    use_frameworks
    submit() {
        on_host login "$FRAMEWORKS_PYTHON" "$PROGRAMS/with_submitit.py" "$1" &&
            wait_for -t 200 '! squeue --noheader | grep .' && cat logs/*.out >out && cat logs/*.err >err
    }
    UNSTEADY_LINES='^submitit ' compare_slow "rank 1 of 2: 3" 1 srun </dev/null
}

@test "torchrun" {
    use_frameworks
    compare_slow "rank 1 of 2: 3" 1 sbatch <<'END'
#SBATCH -N2 --ntasks-per-node=1
head=$(scontrol show hostnames | head -n 1)
srun "$FRAMEWORKS_PYTHON" -m torch.distributed.run --nnodes=$SLURM_NNODES --nproc-per-node=1 \
    --rdzv-id=$SLURM_JOB_ID --rdzv-backend=c10d --rdzv-endpoint=$head:29500 "$PROGRAMS/with_torch.py"
END
}

@test "Lightning under srun" {
    use_frameworks
    compare_slow "rank 1 of 2: 3" 1 sbatch <<'END'
#SBATCH -N2 --ntasks-per-node=1
srun "$FRAMEWORKS_PYTHON" "$PROGRAMS/with_lightning.py" 2 1
END
}

@test "Lightning with its own launcher" {
    use_frameworks
    compare_slow "rank 1 of 2: 3" 1 srun <<'END'
#SBATCH -n1 -c2 --job-name=bash
srun "$FRAMEWORKS_PYTHON" "$PROGRAMS/with_lightning.py" 1 2
END
}

@test "accelerate" {
    use_frameworks
    compare_slow "rank 1 of 2: 3" 1 srun <<'END'
#SBATCH -N2 --ntasks-per-node=1
export head=$(scontrol show hostnames | head -n 1)
srun bash -c 'exec accelerate launch --multi_gpu --num_processes=2 --num_machines=2 --machine_rank=$SLURM_NODEID \
    --main_process_ip=$head --main_process_port=29500 --mixed_precision=no --dynamo_backend=no "$PROGRAMS/with_accelerate.py"'
END
}

@test "JAX" {
    use_frameworks
    compare_slow "rank 1 of 2: 3" 1 srun <<'END'
#SBATCH -N2 --ntasks-per-node=1
srun "$FRAMEWORKS_PYTHON" "$PROGRAMS/with_jax.py"
END
}
