# SPDX-License-Identifier: GPL-2.0-or-later
# Starting meshes and looking at them, for the tests of the core.

# Ranks run this to stay until the test says `touch go`.
# shellcheck disable=SC2034
STAY='until [ -e go ]; do sleep 0.05; done'

# start_mesh SRUN-ARGUMENT...: runs srun in the background, with its output in the files out and err.
# Sets SRUN to its pid and JOB to its job, once all ranks are Running.
start_mesh() {
    launch_mesh "$@"
    smesh wait "$JOB" --for=Running --timeout=60s
}

# The same, without waiting for the ranks.
launch_mesh() {
    local name=mesh$RANDOM$RANDOM
    command srun --job-name="$name" "$@" >out 2>err </dev/null 3>&- &
    SRUN=$!
    wait_for "squeue --noheader --states=all --name=$name | grep ."
    JOB=$(squeue --noheader --states=all --name="$name" --format=%i)
}

# programs_run JOB: a rank is Running before it has exec'ed its program, and until then it does
# not get Slurm's signals.
programs_run() {
    local names
    names=$(ps -o comm= -p "$(mesh_field "$1" '[.details[].pid] | join(",")')") &&
        lacks "$names" slurmstepd
}

# srun_returns CODE: waits for the srun of start_mesh.
srun_returns() {
    local code=0
    wait "$SRUN" || code=$?
    equal "$code" "$1" || ! cat err
}

# mesh_field JOB FILTER: of the job's last mesh, as compact JSON or plain text.
mesh_field() {
    smesh status "$1" --long --json | jq -cr ".meshes[-1] | $2"
}

mesh_has() {
    equal "$(mesh_field "$1" "$2")" "$3"
}

comment_is() {
    equal "$(job_comment "$1")" "$2"
}

# Prints the pids of our cluster's processes whose command line matches.
our_pids() {
    local pid
    for pid in $(pgrep -f "$1"); do
        if grep -qszxF "SLURM_CONF=$SLURM_CONF" "/proc/$pid/environ"; then
            echo "$pid"
        fi
    done
}

controller_pid() {
    our_pids "smesh-controller $1 " | grep .
}

controller_is_gone() {
    ! controller_pid "$1"
}

# parent_of PID
parent_of() {
    ps -o ppid= -p "$1" | tr -d ' '
}

# stepd_pid JOB RANK and agent_pid JOB RANK: of that rank's node.
stepd_pid() {
    parent_of "$(mesh_field "$1" ".details[$2].pid")"
}

agent_pid() {
    pgrep -x -P "$(stepd_pid "$1" "$2")" smesh-agent
}

is_gone() {
    [[ $(ps -o state= -p "$1") != [RSDT]* ]]
}

# How often the job's Comment has been written.
comment_writes() {
    grep -c "_slurm_rpc_update_job: complete JobId=$1 " "$CLUSTER_DIR/log/slurmctld.log" || true
}

# Compiles a program that speaks our protocol, with the parts of common/ that it needs.
compile_with_common() {
    compile "$1" -Wno-unused-parameter -Wno-format-truncation -O0 \
        "$SOURCE_DIR"/common/{wire/{channel,credential,link,tcp},os/{file,timer}}.c \
        "$SOURCE_DIR"/common/text/{error,sanitize,text,units}.c \
        -ljansson -levent_core -lsodium -lmunge -lm
}
