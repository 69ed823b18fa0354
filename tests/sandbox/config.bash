# SPDX-License-Identifier: GPL-2.0-or-later
# Writes a cluster's configuration files. The lower-case variables are cluster_start's options.
# shellcheck disable=SC2154

default_slurm_conf() {
    local login=login
    [[ $CLUSTER_NETWORK ]] || login=${HOSTNAME%%.*}
    cat <<END
ClusterName=$CLUSTER_NAME
SlurmctldHost=$login($(host_address login))
SlurmctldPort=$CLUSTER_PORT
FirstJobId=$CLUSTER_FIRST_JOB
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthType=auth/munge
AuthInfo=socket=$MUNGE_SOCKET
StateSaveLocation=$CLUSTER_DIR/spool/slurmctld
SlurmdSpoolDir=$CLUSTER_DIR/spool/%n
TmpFS=$CLUSTER_DIR/tmp/%n
SlurmctldPidFile=$CLUSTER_DIR/run/slurmctld.pid
SlurmdPidFile=$CLUSTER_DIR/run/%n.pid
SlurmctldLogFile=$CLUSTER_DIR/log/slurmctld.log
SlurmdLogFile=$CLUSTER_DIR/log/%n.log
ProctrackType=proctrack/${cgroup:-linuxproc}
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
GresTypes=gpu
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
MessageTimeout=30
MpiDefault=none
MailProg=/bin/true
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
END
}

# installed_library PATH: where the installation has it. Packages differ in their library directory.
installed_library() {
    compgen -G "$SANDBOX_PREFIX/lib*/$1" || compgen -G "$SANDBOX_PREFIX/lib*/*/$1"
}

scheduler_conf() {
    local stock
    stock=$(slurm_plugin select_cons_tres)
    echo "PluginDir=$(installed_library slurm-mesh/scheduler):${stock%/*}"
    echo "PreemptType=preempt/mesh"
    ! slurm_is_at_least 25.05 || echo PreemptMode=CANCEL # the plugin is no longer asked
}

# Adds two delays that a busy machine has now and then: between srun's return and the job's end, and
# between Slurm's start of a rank and the start of its program.
sluggish_conf() {
    printf '#!/bin/sh\nexec /bin/sleep 0.7\n' >"$CLUSTER_DIR/etc/epilog"
    # shellcheck disable=SC2016
    printf '#!/bin/bash\nexec /bin/sleep 0.$((RANDOM %% 6))\n' >"$CLUSTER_DIR/etc/task-prolog"
    chmod 755 "$CLUSTER_DIR"/etc/{epilog,task-prolog}
    printf '%s\n' "Epilog=$CLUSTER_DIR/etc/epilog" "TaskProlog=$CLUSTER_DIR/etc/task-prolog"
}

# The command that wraps slurmctld, one argument to a line. Under ASan, a sanitized build replaces
# the scheduler plugins' library.
slurmctld_prefix() {
    local log=$CLUSTER_DIR/log/sanitizer
    printf '%s\n' "${slurmctld_wrapper[@]}"
    case $scheduler in
    valgrind) printf '%s\n' valgrind --quiet "--log-file=$log.%p" ;;
    asan)
        printf '%s\n' env "LD_PRELOAD=$(gcc -print-file-name=libasan.so)" \
            "LD_LIBRARY_PATH=$BUILD_DIR/tree/plugin/scheduler/sanitized" \
            "ASAN_OPTIONS=detect_leaks=0:detect_odr_violation=0:log_path=$log" \
            "UBSAN_OPTIONS=print_stacktrace=1:log_path=$log"
        ;;
    esac
}

# nth_value LIST N: the Nth of the comma-separated values; the last one repeats.
nth_value() {
    local values
    IFS=, read -ra values <<<"$1"
    echo "${values[$2 <= ${#values[@]} ? $2 - 1 : -1]}"
}

# Major 60 is for local use and has no driver, so opening gives ENXIO, or EPERM where it is denied.
make_device() {
    if [[ $constrain ]]; then
        mknod -m 666 "$CLUSTER_DIR/dev/gpu$1" c 60 "$1"
    else
        ln -s /dev/null "$CLUSTER_DIR/dev/gpu$1"
    fi
}

describe_node() {
    local name=$1 number=${1#n} host=$1 count devices gres='' i
    [[ $CLUSTER_NETWORK ]] || host=${HOSTNAME%%.*}
    count=$(nth_value "$cpus" "$number")
    devices=$(nth_value "$gpus" "$number")
    if ((devices > 0)); then
        gres=" Gres=gpu:$devices"
        for ((i = 0; i < devices; i++)); do
            [[ -e $CLUSTER_DIR/dev/gpu$i ]] || make_device "$i"
            echo "NodeName=$name Name=gpu File=$CLUSTER_DIR/dev/gpu$i"
        done >>"$CLUSTER_DIR/etc/gres.conf"
    fi
    echo "NodeName=$name NodeHostname=$host NodeAddr=$(host_address "$name")" \
        "Port=$((CLUSTER_PORT + number)) CPUs=$count Sockets=1" \
        "CoresPerSocket=$((count / threads)) ThreadsPerCore=$threads" \
        "RealMemory=$(nth_value "$memory" "$number")$gres"
}

# Of the lines that set one key, or describe one node or partition, keeps the last.
# A key with no value is left out.
keep_last_setting() {
    awk 'NF {
        key = tolower($1)
        if (key == "include") key = $0
        else if (key !~ /^(nodename|partitionname|nodeset)=/) sub(/=.*/, "", key)
        if (!(key in line)) order[++count] = key
        line[key] = $0
    }
    END { for (i = 1; i <= count; i++) if (line[order[i]] !~ /^[A-Za-z]+=$/) print line[order[i]] }'
}

# cgroup v2 is used only in the guest, since Slurm would take over part of the host's hierarchy.
write_cgroup_conf() {
    if [[ $cgroup && ${SANDBOX_GUEST:-} ]]; then
        printf '%s\n' CgroupPlugin=cgroup/v2 IgnoreSystemd=yes ConstrainRAMSpace=yes
    elif [[ $cgroup ]]; then
        echo CgroupPlugin=cgroup/v1
    elif slurm_is_at_least 23.02; then
        echo CgroupPlugin=disabled
    else
        echo CgroupPlugin=autodetect
    fi >"$CLUSTER_DIR/etc/cgroup.conf"
    [[ -z $constrain ]] || echo ConstrainDevices=yes >>"$CLUSTER_DIR/etc/cgroup.conf"
}

# Slurm looks for plugstack.conf beside slurm.conf, so a node can be given a directory without one.
write_plugstack_conf() {
    local library name
    library=$(installed_library 'slurm*/spank_mesh.so') || true
    if [[ $plugin && $library ]]; then
        echo "$plugin $library state_dir=$CLUSTER_DIR/state ports=$CLUSTER_MESH_PORTS$plugin_args"
    else
        echo "# no plugin"
    fi >"$CLUSTER_DIR/etc/plugstack.conf"
    for name in "${bare_nodes[@]}"; do
        mkdir "$CLUSTER_DIR/etc/$name"
        ln -s ../{slurm,gres,cgroup}.conf "$CLUSTER_DIR/etc/$name"
        echo "# no plugin" >"$CLUSTER_DIR/etc/$name/plugstack.conf"
    done
}

write_configuration() {
    local name
    echo "AutoDetect=off" >"$CLUSTER_DIR/etc/gres.conf"
    {
        for name in $CLUSTER_NODES; do
            describe_node "$name"
        done
        default_slurm_conf
        [[ $scheduler == off ]] || scheduler_conf
        [[ -z $accounting ]] || accounting_conf
        [[ -z $sluggish ]] || sluggish_conf
        printf '%s\n' "${conf[@]}"
    } | keep_last_setting >"$SLURM_CONF"
    write_cgroup_conf
    write_plugstack_conf
    slurmctld_prefix >"$CLUSTER_DIR/etc/slurmctld.wrapper"
}
