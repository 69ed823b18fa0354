# SPDX-License-Identifier: GPL-2.0-or-later
# Helpers for tests that follow ranks across attempts. Load it after helpers.

# Puts `live LAST [COMMAND...]` on PATH: a rank that writes "JOB STEP NODE PID MASTER" to
# up.ATTEMPT.RANK. From attempt LAST on it then exits; before, it execs the command, or sleeps.
install_live() {
    [[ -z ${SKIP_FILE:-} ]] || return 0
    mkdir -p "$WORK/bin"
    export PATH=$WORK/bin:$PATH
    cat >"$WORK/bin/live" <<'END'
#!/bin/sh
echo "$SLURM_JOB_ID $SLURM_STEP_ID $SLURMD_NODENAME $$ $MASTER_ADDR" >"new.$MESH_ATTEMPT.$MESH_RANK"
mv "new.$MESH_ATTEMPT.$MESH_RANK" "up.$MESH_ATTEMPT.$MESH_RANK"
[ "$MESH_ATTEMPT" -lt "$1" ] || exit 0
shift
[ $# -gt 0 ] || set -- sleep 280
exec "$@"
END
    chmod +x "$WORK/bin/live"
}

# fact job|step|node|pid|master ATTEMPT.RANK: prints one field of what that rank wrote.
fact() {
    local -A column=([job]=1 [step]=2 [node]=3 [pid]=4 [master]=5)
    cut -d' ' -f"${column[$1]}" "up.$2"
}

# The node of each rank of an attempt, in order.
nodes_of() {
    cut -d' ' -f3 "up.$1".? | paste -sd' '
}

# Runs a command in the background, with its output in `out`. `finish` sets $status and $output.
begin() {
    : >out # now, so that an earlier command's output is never taken for this one's
    "$@" >out 2>&1 3>&- &
    BEGUN=$!
}

# shellcheck disable=SC2034
finish() {
    wait_for is_gone "$BEGUN" || { cat out && return 1; }
    status=0
    wait "$BEGUN" || status=$?
    output=$(<out)
    echo "$output"
}

is_gone() {
    [[ $(ps -o state= -p "$1") != [^Z]* ]]
}

# mesh_field JOB FILTER: a part of the job's last mesh, by jq.
mesh_field() {
    smesh status "$1" --json | jq -rc ".meshes[-1] | $2"
}

mesh_has() {
    equal "$(mesh_field "$1" "$2")" "$3"
}

# await_running ATTEMPT RANKS: waits until all are Running and have written their files. Sets JOB.
await_running() {
    local rank
    wait_for test -e "up.$1.0" || { cat out && return 1; }
    JOB=$(fact job "$1.0")
    wait_for mesh_has "$JOB" '[.attempt, .ranks]' "[$1,{\"Running\":\"$2\"}]"
    for ((rank = 1; rank <= ${2#*-}; rank++)); do
        wait_for test -e "up.$1.$rank"
    done
}

no_client_is_left() {
    ! client_pids | xargs -r ps -o comm=,args= | grep -E '^(srun|smesh-)'
}

# Fails if a second attempt started, or a rank was blamed.
was_left_alone() {
    [[ ! -e up.1.0 ]] && lacks "$(<out)" "restart 1" && lacks "$(<out)" "failed" &&
        mesh_has "$JOB" '[.attempt, .verdict, .ranks.Failed]' '[0,null,null]'
}
