# SPDX-License-Identifier: GPL-2.0-or-later
# Runs a job without --mesh and with it, and compares all that its user could see.

# What a mesh adds to a rank's environment.
OUR_VARIABLES='(SLURM_)?MESH_[A-Z_]+|NOTIFY_SOCKET|(SLURM_SPANK_)?_SLURM_SPANK_OPTION_[a-z_]*mesh[a-z_]*'

# Variables that hold a pid, a port, a descriptor, a time or a random name. Only their names count.
UNSTEADY_VARIABLES='SLURM_(TASK_PID|SRUN_COMM_PORT|STEP_LAUNCHER_PORT|JOB_(SLUID|START_TIME|END_TIME))'
UNSTEADY_VARIABLES+='|PMI_FD|SLURM_PMIXP_ABORT_AGENT_PORT|PMIX_(DSTORE_[A-Z0-9_]*|ID|NAMESPACE|SERVER_(TMPDIR|URI[0-9]*))'
UNSTEADY_VARIABLES+='|OMPI_FILE_LOCATION|OMPI_MCA_(ess_base_jobid|orte_([a-z_]*_(uri|dir)|precondition_transports))'
UNSTEADY_VARIABLES+='|MASTER_PORT|TORCHELASTIC_ERROR_FILE'

# Gloo prints its banner in many small writes, which interleave when ranks share an output file.
GLOO_BANNER='peer ranks|^[0-9]*$'

# The log of PyTorch's store and launcher, with its stack traces. It has a warning for each try to
# reach a first node that is late, and an error if that node happens to leave the exit barrier
# first.
STORE_LOG='^(\[rank[0-9]+\]:)?\[[WE][0-9]{3,4} |^[WE][0-9]{4} |^frame #|^Exception raised from |^$'

# submit WAY: plain, or the command that gets --mesh. A test may define its own.
submit() {
    if [[ $1 == srun ]]; then
        sed -i '0,/^srun /s//srun --mesh /' job
    elif [[ $1 == sbatch ]]; then
        sed -i '1a #SBATCH --mesh' job
    fi
    sbatch --quiet --output=out --error=err job
}

jobs_after() {
    squeue --noheader --states=all --sort=i --format=%A | awk -v last="${1:-0}" '$1 > last'
}

# run_way WAY: leaves its results in the directory WAY. Every way runs at the same path, since
# variables contain it.
run_way() {
    local before job
    before=$(last_job)
    mkdir run && cp job run && cd run && submit "$1" || return
    wait_for -t 200 '! squeue --noheader | grep .' || ! tail -n 30 out err || return
    for job in $(jobs_after "$before"); do
        scontrol show job "$job" | grep -Eo '\<(JobState|ExitCode|Restarts)=[^ ]+' | xargs
    done >states
    for job in $(jobs_after "$before"); do
        smesh list "$job" --noheader 2>/dev/null || true
    done >meshes
    cd .. && mv run "$1"
}

# mask_job_ids FILE: prints FILE with its job ids, which start with the cluster's port, masked.
mask_job_ids() {
    sed -E "s/${CLUSTER_PORT}[0-9]{3}/JOB/g" "$1" | without_waiting | LC_ALL=C sort
}

# visible_results WAY: prints what the user could see. Numbers are masked on standard error, which
# has times and pids, or in the lines of standard output that UNSTEADY_LINES matches. After a
# failure only the planted fault counts there: the mesh adds its verdict, and what a launcher says
# of the other ranks depends on timing.
visible_results() (
    cd "$1" || exit
    sed 's/^/job: /' states
    mask_job_ids out | grep -vE "$GLOO_BANNER" |
        sed -E "${UNSTEADY_LINES:+/$UNSTEADY_LINES/s/[0-9.e-]+/0/g;} s/^/out: /" | LC_ALL=C sort
    if [[ $OUTCOME == success ]]; then
        mask_job_ids err | grep -vE "$STORE_LOG" | sed -E 's/[0-9]+/0/g; s/^/err: /' | LC_ALL=C sort
    else
        mask_job_ids err | sed -En '/^(mesh |  \| )/d; s/[0-9]+/0/g; /planted fault/s/^/err: /p' | LC_ALL=C sort -u
    fi
    for file in env.*; do
        mask_job_ids "$file" | grep -vE "^($OUR_VARIABLES)=" |
            sed -E "s/^($UNSTEADY_VARIABLES)=.*/\1/; s/^/$file: /"
    done
    for file in child.*; do
        [[ ! -e $file ]] || mask_job_ids "$file" | sed -E "s/^($UNSTEADY_VARIABLES)=.*/\1/; s/^/$file: /"
    done
)

# same_with_mesh RESULT CODE WAY...: for the script in `job`. Without a mesh it must print RESULT,
# and as a failure end with CODE, so that two runs that break in the same way do not pass.
same_with_mesh() {
    local result=$1 state="COMPLETED Restarts=0 ExitCode=0:0" way
    [[ $OUTCOME == success ]] || state="FAILED Restarts=0 ExitCode=$2:0"
    shift 2
    rm -rf plain srun sbatch
    run_way plain
    { contains "$(<plain/out)" "$result" && equal "$(head -n 1 plain/states)" "JobState=$state"; } ||
        ! cat plain/err || return
    [[ $OUTCOME == success ]] || contains "$(cat plain/{out,err})" "planted fault"
    equal "$(<plain/meshes)" ""
    for way; do
        run_way "$way"
        diff <(visible_results plain) <(visible_results "$way") | grep '^[<>]' >differences || true
        equal "$OUTCOME, --mesh on $way: $(<differences)" "$OUTCOME, --mesh on $way: "
        equal "$(wc -l <"$way/meshes")" 1
    done
}

# compare RESULT CODE [WAY...]: the script on standard input, as a success and as a failure.
compare() {
    { echo '#!/bin/bash' && cat; } >job
    (($# > 2)) || set -- "$@" srun sbatch
    for OUTCOME in success failure; do
        export OUTCOME
        same_with_mesh "$@"
    done
}

# compare_slow RESULT CODE WAY: the same, for programs that are slow to start. Unless SANDBOX_LONG
# is set, only as a success and in that one way.
compare_slow() {
    if [[ ${SANDBOX_LONG:-} ]]; then
        compare "$1" "$2"
    else
        { echo '#!/bin/bash' && cat; } >job
        export OUTCOME=success
        same_with_mesh "$@"
    fi
}
