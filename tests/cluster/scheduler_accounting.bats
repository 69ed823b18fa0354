#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# The scheduler plugins with slurmdbd: what is charged, limits, and preemption by QOS.

load helpers
load scheduler

start_database() {
    local data=$CLUSTER_DIR/spool/mariadb port=$((CLUSTER_PORT + 140))
    mariadb-install-db --no-defaults --datadir="$data" --skip-test-db >/dev/null
    daemon_start mariadb mariadbd --no-defaults --datadir="$data" --user="$(id -un)" \
        --socket="$data/socket" --bind-address=127.0.0.1 --port="$port" --skip-grant-tables
    # With Debian 13's MariaDB, slurmdbd dies if it has to make the database itself.
    wait_for mariadb --no-defaults --socket="$data/socket" --execute='create database slurm_acct_db'
    install -m 600 /dev/stdin "$CLUSTER_DIR/etc/slurmdbd.conf" <<END
AuthInfo=socket=$MUNGE_SOCKET
DbdHost=localhost
DbdPort=$((port + 1))
SlurmUser=$(id -un)
PidFile=$CLUSTER_DIR/run/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort=$port
END
    daemon_start slurmdbd "$(command -v slurmdbd)" -D
    set_conf AccountingStorageType=accounting_storage/slurmdbd AccountingStorageHost=127.0.0.1 \
        "AccountingStoragePort=$((port + 1))" "AccountingStoragePass=$MUNGE_SOCKET" \
        AccountingStorageTRES=gres/gpu AccountingStorageEnforce=limits,qos
    wait_for sacctmgr -i add cluster "$CLUSTER_NAME" || ! tail "$CLUSTER_DIR/log/slurmdbd.out"
}

setup_file() {
    need_long
    need slurmdbd mariadbd mariadb-install-db
    scheduler_start --nodes 3 --cpus 8 --gpus 4,2,0
    [[ -z ${SKIP_FILE:-} ]] || return 0
    start_database
    set_conf PreemptType=preempt/qos PreemptMode=REQUEUE
    sacctmgr -i add qos urgent Preempt=normal
    sacctmgr -i add qos small MaxTRESPerUser=cpu=10 MaxTRESPerJob=node=2
    sacctmgr -i add account project
    sacctmgr -i add user "$(id -un)" Account=project QOS=normal,urgent,small DefaultQOS=normal
    export SBATCH_ACCOUNT=project SALLOC_ACCOUNT=project
    rm "$CLUSTER_DIR/spool/slurmctld/clustername" # on 24.11 it has an id, and slurmdbd made another
    restart_slurm
    wait_for nodes_idle
}

charged() {
    sacct --noheader --parsable2 --allocations --jobs="$1" --format="$2"
}

@test "accounting has what a job with bundles got" {
    job=$(start '--raw=MESH_BUNDLES=strict-spread cpu=4.5:gpu=3:mem=4G+cpu=2:gpu=0.5:mem=100+cpu=7:mem=4' \
        -n20 --gpus=6 --mem-per-cpu=600)
    wait_for "charged $job AllocTRES | grep -x billing=14,cpu=14,gres/gpu=4,mem=4200M,node=3"
}

@test "limits hold for jobs with bundles" {
    start --qos=small '--raw=MESH_BUNDLES=pack cpu=3+cpu=4' -n7
    job=$(submit --qos=small '--raw=MESH_BUNDLES=pack cpu=1+cpu=3' -n4)
    wait_for "[[ \$(field $job Reason) == QOSMaxCpuPerUserLimit ]]"
    cluster_reset
    job=$(start --qos=small '--raw=MESH_BUNDLES=spread 6:cpu=1' -n6)
    equal "$(field "$job" NumNodes)" 2
}

@test "preemption by QOS works as before, and a lease is preempted first" {
    working=$(start_batch -n16) expired=$(lease -n8)
    expire "$expired"
    wait_for "sbatch --test-only -c8 --wrap true 2>&1 | grep 'Preempts: $expired'"
    first=$(start -c8 --qos=urgent)
    job_is "$working" RUNNING
    contains "$(scontrol show job "$expired")" "mesh: reclaimed for job $first,"
    wait_for "charged $expired State | grep PREEMPTED"
    start -c8 --qos=urgent
    job_is "$working" PENDING
}
