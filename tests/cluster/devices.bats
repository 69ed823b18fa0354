# SPDX-License-Identifier: GPL-2.0-or-later
# Bundles where cgroup.conf has ConstrainDevices=yes. The GPUs are device files without a driver.
# shellcheck disable=SC2016

load helpers

setup_file() {
    need_root
    need_cgroup
    [[ -w /sys/fs/cgroup/devices/tasks ]] || skip_because "needs the devices controller of cgroup v1"
    scheduler_available && local scheduler=on
    cluster_start --nodes 4 --gpus 2,2,1,0 --cpus 4 --constrain-devices --scheduler="${scheduler:-off}"
    [[ -z ${SKIP_FILE:-} ]] || return 0
    # CUDA numbers only the devices that it may open.
    cat >"$WORK/opens" <<'END'
#!/bin/bash
for file in "$CLUSTER_DIR"/dev/gpu*; do
    [[ $(LC_ALL=C cat "$file" 2>&1) == *"not permitted"* ]] || allowed+=("${file##*/}")
done
for index in ${CUDA_VISIBLE_DEVICES//,/ }; do
    own+=("${allowed[index]:-denied}")
done
echo "${MESH_RANK:-0} $SLURMD_NODENAME ${own[*]:--}"
END
    chmod +x "$WORK/opens"
}

opened() {
    srun -Q "$@" "$WORK/opens" >ranks.out && cut -d' ' -f2- ranks.out | sort | paste -sd';'
}

enter_job() {
    SLURM_JOB_ID=$(sbatch --parsable -o /dev/null "$@" --wrap 'sleep 300')
    export SLURM_JOB_ID
    wait_for job_is "$SLURM_JOB_ID" RUNNING
}

@test "the site denies a step the GPUs that Slurm did not give it" {
    equal "$(opened -w n1 env CUDA_VISIBLE_DEVICES=0)" "n1 denied"
}

@test "each rank opens its own GPU, also where the job lacks the node's first" {
    wait_for job_is "$(sbatch --parsable -o /dev/null -w n1 --gres=gpu:1 --wrap 'sleep 300')" RUNNING
    enter_job -w n1 --gres=gpu:1
    equal "$(opened --mesh-bundles=2:gpu=0.5)" "n1 gpu1;n1 gpu1"
}

@test "a job is sized so that its ranks open their GPUs, beside a bundle that has none" {
    run -0 opened --mesh-bundles=cpu=4+2:cpu=2:gpu=1
    equal "$(grep -o 'gpu[01]' <<<"$output" | wc -l)" 2
}

@test "a lease goes on nodes where its ranks can open their GPUs" {
    enter_job -w n1,n2,n4 --exclusive
    run -0 opened --mesh-bundles=cpu=4+2:cpu=2:gpu=1
    equal "$(grep -o 'gpu[01]' <<<"$output" | wc -l)" 2
    lacks "$output" n4
}

@test "a step whose ranks could not open their GPUs is refused, and so is such a job" {
    run -1 srun --mesh-bundles=3:cpu=4:gpu=1+cpu=4 touch ran
    contains "$output" "too few equal nodes hold the bundles: this site has ConstrainDevices=yes"
    enter_job -w n1,n4 --exclusive
    run -1 srun --mesh-bundles=cpu=4:gpu=1+cpu=4 touch ran
    contains "$output" "the ranks could not open their GPUs"
    run -1 srun --mesh-lease="$(smesh lease acquire --bundles=cpu=4:gpu=1+cpu=4)" touch ran
    contains "$output" "the ranks could not open their GPUs"
    [[ ! -e ran ]]
}

@test "on nodes with different numbers of GPUs the ranks open them, or are never started" {
    enter_job -w n1,n3 --exclusive
    run opened --mesh-bundles=3:gpu=1
    if slurm_is_at_least 23.02; then
        contains "$output" "the ranks could not open their GPUs"
    else
        equal "$output" "n1 gpu0;n1 gpu1;n3 gpu0"
    fi
}
