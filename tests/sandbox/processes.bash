# SPDX-License-Identifier: GPL-2.0-or-later
# Starts, finds and ends the processes of one cluster.
#
# Each daemon runs under a subreaper of its own. Whatever it starts stays among that reaper's
# descendants however often it forks, so its process tree is exactly what a real host would lose.

# Runs a command in a new session, with none of our descriptors but 9.
detach() (
    for path in /proc/"$BASHPID"/fd/*; do
        fd=${path##*/}
        ((fd < 3 || fd == 9)) || exec {fd}>&-
    done
    exec env --default-signal setsid --fork "$@" </dev/null
)

# daemon_start NAME COMMAND...
daemon_start() {
    local name=$1
    shift
    rm -f "$CLUSTER_DIR/run/$name.tree"
    # shellcheck disable=SC2016
    detach tini -s -- sh -c 'echo $PPID $$ >"$0"; setsid --fork "$@"; exec sleep infinity' \
        "$CLUSTER_DIR/run/$name.tree" "$@" >>"$CLUSTER_DIR/log/$name.out" 2>&1 9<&-
}

# daemon_pids NAME...: the live processes, without the reapers.
daemon_pids() {
    local name files=()
    for name; do
        [[ ! -s $CLUSTER_DIR/run/$name.tree ]] || files+=("$CLUSTER_DIR/run/$name.tree")
    done
    ((${#files[@]})) || return 0
    ps -e -o pid=,ppid=,state= | awk '
        FILENAME != "-" { reaper[$1]; idler[$2]; next }
        $3 != "Z" { parent[$1] = $2 }
        END {
            for (pid in parent) {
                for (up = parent[pid]; up in parent && !(up in reaper); up = parent[up]) {}
                if (up in reaper && !(pid in idler)) print pid
            }
        }' "${files[@]}" -
}

# signal_all SIGNAL PID...: processes that have exited are no error.
signal_all() {
    (($# < 2)) || kill -s "$@" 2>/dev/null || true
}

# Stops all processes of the trees, also those that are forked meanwhile.
daemon_freeze() {
    local before='' pids
    while pids=$(daemon_pids "$@" | sort) && [[ $pids != "$before" ]]; do
        # shellcheck disable=SC2086
        signal_all STOP $pids
        before=$pids
    done
}

# kill_listed COMMAND...: kills the pids that the command prints, and succeeds if there were none.
kill_listed() {
    local pids
    pids=$("$@")
    echo "still running: $pids"
    # shellcheck disable=SC2086
    signal_all KILL $pids
    [[ -z $pids ]]
}

# Freezes first, so that no process lives to report the death of another.
daemon_kill() {
    local name idler
    daemon_freeze "$@"
    wait_for kill_listed daemon_pids "$@" || return
    for name; do
        [[ -s $CLUSTER_DIR/run/$name.tree ]] || continue
        read -r _ idler <"$CLUSTER_DIR/run/$name.tree"
        signal_all KILL "$idler"
        rm "$CLUSTER_DIR/run/$name.tree"
    done
}

# The clients that use this cluster's slurm.conf, such as srun and its helpers. The calling shell, its
# ancestors and its subshells are left out.
client_pids() (
    mark=SLURM_CONF=${CLUSTER_DIR:?}/etc/
    unset SLURM_CONF
    spared=" " pid=$BASHPID
    while ((pid > 1)); do
        spared+="$pid "
        pid=$(awk '/^PPid/ { print $2 }' "/proc/$pid/status")
    done
    for path in $(grep -lsF "$mark" /proc/[0-9]*/environ || true); do
        pid=${path//[!0-9]/}
        [[ $spared == *" $pid "* ]] || cmp -s "/proc/$pid/cmdline" "/proc/$$/cmdline" || echo "$pid"
    done
)
