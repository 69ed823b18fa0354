# SPDX-License-Identifier: GPL-2.0-or-later
# A private munged, slurmctld and slurmds. tests/cluster/helpers.bash describes the functions.

# shellcheck source-path=SCRIPTDIR
source "${BASH_SOURCE[0]%/*}/base.bash"
source "${BASH_SOURCE[0]%/*}/accounting.bash"
source "${BASH_SOURCE[0]%/*}/build.bash"
source "${BASH_SOURCE[0]%/*}/config.bash"
source "${BASH_SOURCE[0]%/*}/network.bash"
source "${BASH_SOURCE[0]%/*}/packages.bash"
source "${BASH_SOURCE[0]%/*}/processes.bash"

# Ports 10000-19999 are allocated in blocks: slurmctld, then the nodes, then the plugin's range.
PORT_BLOCK=250
MAX_NODES=149
PORT_LOCKS=/tmp/mesh-sandbox-ports
FREEZER=/sys/fs/cgroup/freezer

cgroup_available() {
    [[ -w $FREEZER/tasks || ${SANDBOX_GUEST:-} ]]
}

scheduler_available() {
    installed_library slurm-mesh/scheduler/select_cons_tres.so >/dev/null
}

# Fails if ASan or valgrind has reported on slurmctld, and prints the report.
sanitizer_is_silent() {
    ! grep -hs . "$CLUSTER_DIR"/log/sanitizer.* >&2
}

# Holds the lock on the cluster's ports, and stops the cluster if its owner dies without doing so.
cleaner() {
    echo $$ >"$CLUSTER_DIR/run/cleaner.pid"
    tail --pid="$1" -f /dev/null 9<&-
    rm "$CLUSTER_DIR/run/cleaner.pid"
    cluster_stop
}

# Locks the block that starts at CLUSTER_PORT, and hands the lock to a new cleaner.
claim_block() {
    local last=$((CLUSTER_PORT + PORT_BLOCK - 1))
    mkdir -p "$PORT_LOCKS/$CLUSTER_PORT" || return
    {
        # shellcheck disable=SC2016
        flock -n 9 && [[ -z $(ss -Hltn "sport >= :$CLUSTER_PORT and sport <= :$last") ]] &&
            detach env -u SLURM_CONF bash -c 'source "$0"; cleaner "$1"' \
                "$SOURCE_DIR/tests/sandbox/cluster.bash" $$ &>/dev/null
    } 9<"$PORT_LOCKS/$CLUSTER_PORT"
}

make_port_locks() {
    mkdir -m 1777 "$PORT_LOCKS" 2>/dev/null || true
}

claim_ports() {
    local blocks=$((10000 / PORT_BLOCK)) first=$RANDOM i
    make_port_locks
    for ((i = 0; i < blocks; i++)); do
        export CLUSTER_PORT=$((10000 + (first + i) % blocks * PORT_BLOCK))
        claim_block || continue
        export CLUSTER_MESH_PORTS=$((CLUSTER_PORT + MAX_NODES + 1))-$((CLUSTER_PORT + PORT_BLOCK - 1))
        wait_for test -s "$CLUSTER_DIR/run/cleaner.pid"
        return
    done
    notice "no ports are free between 10000 and 19999: stop some sandboxes"
    return 1
}

make_cluster_directory() {
    local name
    CLUSTER_DIR=$(mktemp -d /tmp/mesh.XXXXXX) || return
    name=${CLUSTER_DIR#*.}
    export CLUSTER_DIR CLUSTER_NAME=mesh${name,,} WORK=$CLUSTER_DIR/work
    chmod 755 "$CLUSTER_DIR"
    mkdir "$CLUSTER_DIR"/{bin,dev,etc,log,run,spool,spool/slurmctld,tmp}
    mkdir -m 1777 "$CLUSTER_DIR"/{home,state,work}
    for name in $CLUSTER_NODES; do
        mkdir -m 1777 "$CLUSTER_DIR/tmp/$name"
    done
}

# The variables of a real cluster or job in which the sandbox runs must not reach the private one.
export_environment() {
    local device=lo
    [[ -z $CLUSTER_NETWORK ]] || device=eth0
    unset "${!SLURM_@}" "${!SLURMD_@}" "${!SBATCH_@}" "${!SALLOC_@}" "${!SRUN_@}" SMESH_STATE_DIR
    export SLURM_CONF=$CLUSTER_DIR/etc/slurm.conf MUNGE_SOCKET=$CLUSTER_DIR/run/munge.socket
    # All clusters of a machine share one cgroup tree, where the job id tells them apart.
    export CLUSTER_FIRST_JOB=$((CLUSTER_PORT * 1000))
    export XDG_STATE_HOME=$CLUSTER_DIR/home/state
    export PATH=$CLUSTER_DIR/bin:$SANDBOX_PREFIX/bin:$PATH
    export PYTHONPATH=$SANDBOX_PREFIX/share/slurm-mesh/python PYTHONDONTWRITEBYTECODE=1
    export PKG_CONFIG_PATH=$SANDBOX_PREFIX/lib/pkgconfig
    export GLOO_SOCKET_IFNAME=$device OMP_NUM_THREADS=1 UCX_NET_DEVICES=$device UCX_TLS=self,sm
    # The nodes share /dev/shm, where the names of Open MPI's segments would collide.
    export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_{btl,oob}_tcp_if_include=$device
    export OMPI_ALLOW_RUN_AS_ROOT{,_CONFIRM}=1 OMPI_MCA_hwloc_base_binding_policy=none
    export USE_LIBUV=0 # Debian 13's PyTorch asks for libuv by default, and is built without it
}

munged_start() {
    local key=$CLUSTER_DIR/etc/munge.key
    [[ -f $key ]] || (umask 077 && head -c 128 /dev/urandom >"$key")
    daemon_start munged munged --foreground --force --key-file="$key" --socket="$MUNGE_SOCKET" \
        --pid-file="$CLUSTER_DIR/run/munged.pid" --seed-file="$CLUSTER_DIR/run/munged.seed"
    wait_for munge --no-input --socket="$MUNGE_SOCKET"
}

munged_stop() {
    daemon_kill munged
}

slurmctld_pid() {
    cat "$CLUSTER_DIR/run/slurmctld.pid"
}

slurmctld_start() {
    local enter wrapper
    host_entry login
    mapfile -t wrapper <"$CLUSTER_DIR/etc/slurmctld.wrapper"
    daemon_start slurmctld "${enter[@]}" "${wrapper[@]}" "$(command -v slurmctld)" -D "$@"
    # A client that comes too early would sleep for a second.
    wait_for "on_host login ss -Hltn 'sport = :$CLUSTER_PORT' | grep -q ."
}

# SIGTERM lets slurmctld save its state.
slurmctld_stop() {
    local pid
    pid=$(slurmctld_pid) && signal_all TERM "$pid" && wait_for "! kill -0 $pid" &&
        daemon_kill slurmctld
}

slurmctld_restart() {
    slurmctld_stop && slurmctld_start "$@" && wait_for sinfo
}

node_start() {
    local enter file=$CLUSTER_DIR/etc/$1/slurm.conf
    [[ -e $file ]] || file=$SLURM_CONF
    host_entry "$1"
    daemon_start "$1" "${enter[@]}" env SLURM_CONF="$file" "$(command -v slurmd)" -D -N "$1"
}

node_pids() {
    daemon_pids "$@"
}

node_freeze() {
    daemon_freeze "$@"
}

node_thaw() {
    # shellcheck disable=SC2046
    signal_all CONT $(daemon_pids "$@")
}

node_kill() {
    daemon_kill "$@"
}

nodes_idle() {
    local states
    states=$(sinfo --noheader --nodes="${CLUSTER_NODES// /,}" --format=%t | sort -u)
    echo "the nodes are: $states"
    [[ $states == idle ]]
}

cluster_logs() {
    tail -n "${1:-15}" "$CLUSTER_DIR"/log/{slurmdbd,slurmctld,n[1-4]}.out 2>/dev/null || true
}

# Sets the variables that cluster_start declares.
parse_cluster_options() {
    local words
    while (($#)); do
        case $1 in
        --network) CLUSTER_NETWORK=yes ;;
        --cgroup) cgroup=cgroup ;;
        --constrain-devices) cgroup=cgroup constrain=yes conf+=(TaskPlugin=task/cgroup) ;;
        --accounting) accounting=yes ;;
        --smt) threads=2 ;;
        --sluggish) sluggish=yes ;;
        --no-plugin) plugin='' ;;
        --required) plugin=required ;;
        --scheduler) scheduler=on ;;
        --scheduler=*) scheduler=${1#*=} ;;
        --*=*) set -- "$1" "${1%%=*}" "${1#*=}" "${@:2}" ;;
        *)
            case $1${2+=} in
            --nodes=) nodes=$2 ;;
            --cpus=) cpus=$2 ;;
            --gpus=) gpus=$2 ;;
            --memory=) memory=$2 ;;
            --conf=) conf+=("$2") ;;
            --plugin-args=) plugin_args+=" $2" ;;
            --no-plugin-on=) bare_nodes+=("$2") ;;
            --slurmctld-wrapper=) read -ra words <<<"$2" && slurmctld_wrapper+=("${words[@]}") ;;
            *) notice "$1 is not an option of the cluster, or lacks its value" && return 2 ;;
            esac
            shift
            ;;
        esac
        shift
    done
}

check_cluster_options() {
    local list
    if [[ ! $nodes =~ ^[1-9][0-9]{0,2}$ ]] || ((nodes > MAX_NODES)); then
        notice "--nodes takes a number from 1 to $MAX_NODES"
        return 2
    fi
    if [[ ! $scheduler =~ ^(on|off|asan|valgrind)$ ]]; then
        notice "--scheduler takes on, off, asan or valgrind"
        return 2
    fi
    for list in "$cpus" "$gpus" "$memory"; do
        [[ ! $list =~ ^(0|[1-9][0-9]*)(,(0|[1-9][0-9]*))*$ ]] || continue
        notice "--cpus, --gpus and --memory take a number, or one for each node: 4 or 4,2,2"
        return 2
    done
}

start_daemons() {
    local name
    # shellcheck disable=SC2086
    [[ -z $CLUSTER_NETWORK ]] || network_start $CLUSTER_NODES || return
    hash -r
    munged_start || return
    [[ -z $accounting ]] || accounting_start || return
    slurmctld_start -c || return
    for name in $CLUSTER_NODES; do
        node_start "$name"
    done
    wait_for -t 120 nodes_idle
}

cluster_start() {
    local nodes=4 cpus=16 gpus=0 memory=16000 cgroup='' plugin=optional plugin_args='' mask
    local conf=() bare_nodes=() slurmctld_wrapper=(env) scheduler=${SANDBOX_SCHEDULER:-off}
    local sluggish='' accounting='' constrain='' threads=1 common
    [[ -z ${SKIP_FILE:-} ]] || return 0
    export CLUSTER_NETWORK=''
    read -ra common <<<"${SANDBOX_CLUSTER:-}"
    parse_cluster_options "${common[@]}" "$@" && check_cluster_options && build || return
    if [[ $scheduler != off ]] && ! scheduler_available; then
        notice "$SANDBOX_PREFIX has no scheduler plugins: they need Slurm's source"
        return 1
    fi
    CLUSTER_NODES=$(seq -s ' ' -f n%g "$nodes")
    export CLUSTER_NODES
    mask=$(umask)
    umask 022
    if ! { make_cluster_directory && claim_ports && export_environment && write_configuration &&
        start_daemons; }; then
        cluster_logs 15 >&2
        cluster_stop
        notice "the cluster did not start"
        return 1
    fi
    umask "$mask"
}

# find_cgroups CONTROLLER ACTION...: on the groups of the cluster's jobs, the deepest first.
find_cgroups() {
    grep -qs proctrack/cgroup "$CLUSTER_DIR/etc/slurm.conf" || return 0
    local jobs="*/slurm_n*/uid_*/job_$CLUSTER_PORT???"
    find "${FREEZER%/*}/$1" -depth -type d \( -path "$jobs" -o -path "$jobs/*" \) "${@:2}" \
        2>/dev/null || true
}

cluster_stop() {
    local trees cleaner status=0
    [[ ${CLUSTER_DIR:-} == /tmp/mesh.?????? && -d $CLUSTER_DIR ]] || return 0
    mapfile -t trees < <(find "$CLUSTER_DIR/run" -name '*.tree' -printf '%f\n')
    # shellcheck disable=SC2016
    find_cgroups freezer -exec sh -c 'echo THAWED >"$0/freezer.state"' {} \; # SIGKILL waits for this
    daemon_kill "${trees[@]%.tree}" && wait_for kill_listed client_pids || return
    find_cgroups freezer -delete
    find_cgroups devices -delete
    sanitizer_is_silent || status=1
    if cleaner=$(cat "$CLUSTER_DIR/run/cleaner.pid" 2>/dev/null); then
        signal_all KILL -- "-$cleaner"
    fi
    [[ $PWD != "$CLUSTER_DIR"* ]] || cd /
    rm -rf --one-file-system /dev/shm/slurm-mesh.*."$CLUSTER_NAME".* # left by a killed controller
    chmod -R u+rwX "$CLUSTER_DIR"
    rm -rf --one-file-system "$CLUSTER_DIR" && return "$status"
}
