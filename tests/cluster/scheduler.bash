# SPDX-License-Identifier: GPL-2.0-or-later
# Helpers for the tests of the scheduler plugins. Their clusters run slurmctld under ASan.

# Slurm would otherwise let seconds pass before it looks at a new job.
EAGER=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1

# scheduler_start [OPTION...]: cluster_start, and sbatch --raw=NAME=VALUE for hints of any text.
scheduler_start() {
    need_scheduler
    [[ -z ${SKIP_FILE:-} ]] || return 0
    cluster_start --scheduler=asan --conf "SchedulerParameters=$EAGER" "$@" &&
        compile raw_hint.c -shared -fPIC &&
        echo "required $WORK/bin/raw_hint" >>"$CLUSTER_DIR/etc/plugstack.conf"
}

# Prints the id of a batch job that sleeps.
submit() {
    # shellcheck disable=SC2016
    sbatch --parsable --output=/dev/null "$@" --wrap ': >"$WORK/began.$SLURM_JOB_ID"; exec sleep 1000'
}

# A job is RUNNING before its node has launched it, so a requeue or a restart of slurmctld could
# overtake the launch.
has_begun() {
    job_is "$1" RUNNING && [[ -e $WORK/began.$(field "$1" JobID) ]]
}

# Prints the id of a job with no script, once it runs. A batch job would wait for a scheduling pass.
start() {
    local said
    said=$(timeout 60 salloc --no-shell "$@" 2>&1) || { echo "$said" >&2 && return 1; }
    grep -oP 'Granted job allocation \K\d+' <<<"$said"
}

start_batch() {
    local job
    job=$(submit "$@") && wait_for has_begun "$job" && echo "$job"
}

field() {
    squeue --noheader --states=all --jobs="$1" --Format="$2:"
}

# What a job has on each node, as in "n1:5cpu:4096M:3gpu n2:2cpu:100M:0gpu".
holdings() {
    local list ids memory gres range cpus gpus node found=()
    while read -r list ids memory gres; do
        cpus=0 gpus=0 ids=${ids#*=}
        for range in ${ids//,/ }; do
            cpus=$((cpus + ${range#*-} - ${range%-*} + 1))
        done
        [[ ! $gres =~ gpu:([a-z][a-z0-9]*:)?([0-9]+) ]] || gpus=${BASH_REMATCH[2]}
        for node in $(scontrol show hostnames "${list#*=}"); do
            found+=("$node:${cpus}cpu:${memory#*=}M:${gpus}gpu")
        done
    done < <(scontrol --details show job "$1" | grep CPU_IDs)
    echo "${found[*]}"
}

# Succeeds once the scheduler has looked at a job again, and left it pending.
stays_pending() {
    local second
    second=$(date +%FT%T)
    wait_for "[[ \$(scontrol show job $1 | grep -oP 'LastSchedEval=\K\S+') > $second ]]" &&
        job_is "$1" PENDING
}

# Also has the nodes reread slurm.conf, so that they register at once.
restart_slurm() {
    slurmctld_restart && scontrol reconfigure && wait_for '! sinfo --noheader --format=%t | grep unk'
}

# set_conf KEY=VALUE...: an empty VALUE removes the line.
set_conf() {
    local line
    for line; do
        sed -i "/^${line%%=*}=/d" "$SLURM_CONF"
        [[ $line == *= ]] || echo "$line" >>"$SLURM_CONF"
    done
}

# lease [SBATCH-OPTION...]: a running lease with no controller, so that the test writes its mark.
lease() {
    start --raw=MESH_TTL=100ms "$@"
}

# expire JOB [SECONDS-SINCE-1970 [RESTARTS]]
expire() {
    scontrol update "JobId=$1" "Comment=mesh-lease{expired=${3:-0}@${2:-$EPOCHSECONDS}}"
}
