#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# The procedures of docs/scheduler.md, with jobs running.

load helpers
load scheduler

setup_file() {
    scheduler_start --cpus 8,8,4 --nodes 3 --gpus 2,0
    [[ -z ${SKIP_FILE:-} ]] || return 0
    PLUGIN_DIR=$(grep -oP '^PluginDir=\K.*' "$SLURM_CONF")
    export OURS=${PLUGIN_DIR%%:*} STOCK=${PLUGIN_DIR#*:}
}

turn_on() {
    set_conf "PluginDir=${1:-$OURS}:$STOCK" PreemptType=preempt/mesh
    ! slurm_is_at_least 25.05 || set_conf PreemptMode=CANCEL
    restart_slurm
}

turn_off() {
    set_conf PluginDir= PreemptType= PreemptMode=
    restart_slurm
}

features() {
    scontrol show config | grep -oP '^Mesh\K\w+(?= += yes)|mesh_\K(bundles|reclaim)(?==)' |
        tr '[:upper:]' '[:lower:]' | xargs
}

# Prints the placements of a seeded series of ordinary jobs.
ordinary_placements() {
    local job i
    RANDOM=6
    for ((i = 0; i < 8; i++)); do
        set -- "-n$((1 + RANDOM % 3))" "--mem-per-cpu=$((100 + RANDOM % 900))"
        job=$(start "$@") && scontrol --details show job "$job" | grep CPU_IDs
    done
    cluster_reset
}

@test "turning it on keeps the running jobs, and ordinary jobs are placed as before" {
    turn_off
    equal "$(features)" ''
    run -0 sbatch --mesh-ttl=1h --mesh-avoid=n1 --test-only --wrap true
    contains "$output" '--mesh-ttl has no effect here: the site lacks'
    contains "$output" '--mesh-avoid has no effect here: the site lacks'
    before=$(ordinary_placements)
    job=$(start_batch -n10)
    turn_on
    equal "$(features)" 'bundles reclaim'
    job_is "$job" RUNNING
    run -0 sbatch --mesh-ttl=1h --mesh-avoid=n1 --test-only --wrap true
    lacks "$output" mesh
    cluster_reset
    equal "$(ordinary_placements)" "$before"
}

@test "turning it off keeps a job's uneven resources until it ends, and no lease is reclaimed" {
    turn_on
    job=$(start_batch '--raw=MESH_BUNDLES=strict-spread cpu=8:gpu=2+cpu=5' -n13 --gpus=2)
    expired=$(lease -n7)
    before=$(holdings "$job")
    turn_off
    expire "$expired"
    waiting=$(submit -c8 --gpus=2)
    stays_pending "$waiting"
    equal "$(holdings "$job")" "$before"
    srun --jobid="$job" -N2 -n13 true
    scancel "$job"
    wait_for job_is "$waiting" RUNNING
    job_is "$expired" RUNNING
}

@test "after an upgrade Slurm skips the old plugins, until they are built again" {
    local old=$WORK/old
    mkdir "$old"
    cp "$OURS/libmesh_scheduler.so" "$old"
    build_for_old_slurm() {
        cc -D_GNU_SOURCE -I"$SOURCE_DIR" -shared -fPIC -D_SLURM_VERSION_H_ \
            -DSLURM_VERSION_NUMBER=0x150808 "$SOURCE_DIR/plugin/scheduler/shim.c" "$@"
    }
    build_for_old_slurm -DSHIM_TYPE='"select/cons_tres"' -DSHIM_SELECTS -o "$old/select_cons_tres.so"
    build_for_old_slurm -DSHIM_TYPE='"preempt/mesh"' -o "$old/preempt_mesh.so"
    turn_on
    job=$(start_batch '--raw=MESH_BUNDLES=pack cpu=8+cpu=3' -n11)

    slurmctld_stop
    set_conf "PluginDir=$old:$STOCK"
    run -1 timeout 60 slurmctld -D
    contains "$output" 'preempt/mesh'
    set_conf PreemptType= PreemptMode=
    slurmctld_start
    equal "$(features 2>/dev/null)" ''
    equal "$(job_state "$job" 2>/dev/null)" RUNNING

    install "$OURS"/*.so "$old"
    turn_on "$old"
    equal "$(features)" 'bundles reclaim'
    job_is "$job" RUNNING
}

@test "without a preempt plugin, bundles work and --mesh-ttl warns that it has no effect" {
    set_conf "PluginDir=$OURS:$STOCK" PreemptType= PreemptMode=
    restart_slurm
    equal "$(features)" bundles
    run -0 sbatch --mesh-ttl=1h --mesh-avoid=n1 --test-only --wrap true
    contains "$output" '--mesh-ttl has no effect here'
    lacks "$output" --mesh-avoid
}

@test "where Slurm needs a PreemptMode and has none, --mesh-ttl says that it has no effect" {
    need_slurm 25.05
    turn_on
    set_conf PreemptMode=
    restart_slurm
    run -0 sbatch --mesh-ttl=1h --test-only --wrap true
    contains "$output" '--mesh-ttl has no effect here: the site has not turned on'
}

@test "the plugins' parameters in a slurm.conf that scontrol wrote are ignored without the plugins" {
    need_slurm 25.05
    turn_on
    set_conf "SchedulerParameters=$(scontrol show config | grep -oP '^SchedulerParameters += \K.*')"
    grep -q mesh_bundles= "$SLURM_CONF"
    wait_for "((EPOCHSECONDS > $EPOCHSECONDS))"
    turn_off
    run -0 sbatch --mesh-avoid=n1 --test-only --wrap true
    set_conf "SchedulerParameters=$EAGER"
    contains "$output" '--mesh-avoid has no effect here'
}

@test "configure refuses a source tree of another version" {
    [[ -x $SOURCE_DIR/configure ]] || skip "the checkout has no configure"
    mkdir -p other/{slurm,src/slurmctld}
    touch other/{config.h,src/slurmctld/slurmctld.h}
    echo '#define SLURM_VERSION_NUMBER 0x160501' >other/slurm/slurm_version.h
    run -1 "$SOURCE_DIR/configure" --quiet --with-slurm-source=other \
        --with-slurm="$(other_slurm_prefix || echo /usr)"
    contains "$output" "is Slurm 22.05.1, but $(sinfo -V | cut -d' ' -f2) is installed"
}
