# SPDX-License-Identifier: GPL-2.0-or-later
# Turns a row of sites.txt into a cluster, and runs jobs there as the row says.
# shellcheck disable=SC2034,SC2191

SITES=${BASH_SOURCE[0]%/*}/sites.txt
SITE_VALUES=(memory={cpu,node,none} job={exclusive,full,part} launch={srun,salloc,sbatch}
    {kill,affinity,contain,slurmdbd,private}={no,yes} tracking={linuxproc,cgroup} mpi={pmi2,pmix}
    user={root,daemon})

# Prints the row that SITE names, as SETTING=VALUE on a line each.
site_row() {
    awk -v site="${SITE:?set SITE to a row of sites.txt}" '
        $1 == "site" { split($0, name) }
        $1 == site { for (i = 2; i <= NF; i++) print name[i] "=" $i }' "$SITES" | grep .
}

# site_has SETTING=VALUE
site_has() {
    [[ " $SITE_ROW " == *" $1 "* ]]
}

# site_value SETTING
site_value() {
    [[ " $SITE_ROW " =~ \ $1=([^ ]*) ]] && echo "${BASH_REMATCH[1]}"
}

# Three nodes with 4 CPUs and 4,000 MiB, and heat built for the site's MPI.
site_start() {
    local setting options=(--nodes 3 --cpus 4 --memory 4000)
    SITE_ROW=$(site_row | xargs)
    export SITE_ROW
    for setting in $SITE_ROW; do
        case $setting in
        memory=cpu) options+=(--conf DefMemPerCPU=1000) ;;
        memory=node) options+=(--conf DefMemPerCPU= --conf DefMemPerNode=2000) ;;
        memory=none) options+=(--conf DefMemPerCPU= --conf SelectTypeParameters=CR_Core) ;;
        kill=yes) options+=(--conf KillOnBadExit=1) ;;
        tracking=cgroup) need_cgroup && options+=(--cgroup) ;;
        affinity=yes) options+=(--smt --conf TaskPlugin=task/affinity) ;;
        contain=yes) options+=(--conf PrologFlags=Contain) ;;
        slurmdbd=yes) need_accounting && options+=(--accounting --conf AccountingStorageEnforce=limits) ;;
        private=yes) options+=(--conf "PrivateData=accounts,events,jobs,nodes,partitions,reservations,usage,users") ;;
        mpi=pmi2) need_mpi && options+=(--conf MpiDefault=pmi2) ;;
        mpi=pmix) need_openmpi && need_pmix && options+=(--conf MpiDefault=pmix) ;;
        user=daemon) need_root ;;
        *) contains " ${SITE_VALUES[*]} " " $setting " || return ;;
        esac
    done
    cluster_start "${options[@]}" || return
    if site_has mpi=pmi2; then
        compile_mpi contrib/examples/heat.c -O0
    else
        compile_openmpi contrib/examples/heat.c -O0
    fi
}

as_owner() {
    if [[ $OWNER == root ]]; then
        "$@"
    else
        as_user "$OWNER" "$@"
    fi
}

# Sets `shape` to the options for a job of that many nodes with two ranks on each, and `step` to
# those that an srun inside it must repeat.
job_shape() {
    shape=(--nodes="$1" --ntasks-per-node=2) step=()
    if site_has job=exclusive; then
        shape+=(--exclusive)
    elif site_has job=full; then
        shape+=(--cpus-per-task=2) step+=(--cpus-per-task=2)
        ! site_has memory=node || shape+=(--mem=4000)
    fi
}

# Each rank leaves "NODE PID" in up.ATTEMPT.RANK, and srun its exit code in `code`.
write_job() {
    cat >rank <<'END'
#!/bin/sh
echo "$SLURMD_NODENAME $$" >"new.$MESH_ATTEMPT.$MESH_RANK"
mv "new.$MESH_ATTEMPT.$MESH_RANK" "up.$MESH_ATTEMPT.$MESH_RANK"
exec sh -c "$1"
END
    cat >job <<'END'
#!/bin/sh
srun "$@"
code=$?
echo $code >new.code && mv new.code code
exit $code
END
    chmod 755 rank job
}

# launch CODE OPTION...: starts a job with the options and `shape`, whose ranks run the shell code.
# Its output goes to `out`. Sets JOB.
launch() {
    local name=journey$RANDOM$RANDOM ranks=(./rank "$1")
    local options=(--job-name="$name" "${shape[@]}" "${@:2}")
    write_job
    : >out
    chmod 666 out
    case $(site_value launch) in
    srun) as_owner ./job "${options[@]}" "${ranks[@]}" ;;
    salloc) as_owner salloc "${options[@]}" ./job "${step[@]}" "${ranks[@]}" ;;
    sbatch) as_owner sbatch --output=out --open-mode=append "${options[@]}" job "${step[@]}" "${ranks[@]}" ;;
    esac </dev/null >>out 2>&1 3>&- &
    wait_for "! kill -0 $! || squeue --noheader --states=all --name=$name | grep ."
    JOB=$(squeue --noheader --states=all --name="$name" --format=%A | grep .)
}

# job_ends STATE [CODE]: checks the job's end in Slurm, in its accounting and in srun's exit code.
job_ends() {
    wait_for "! job_state $JOB | grep -E 'PENDING|CONFIGURING|RUNNING|COMPLETING'"
    wait
    output=$(<out)
    job_is "$JOB" "$1"
    ! site_has slurmdbd=yes ||
        wait_for "sacct --noheader --parsable2 --allocations --jobs=$JOB --format=State | grep ^$1"
    [[ -z ${2:-} ]] || equal "$(<code)" "$2"
}

# record_says FILTER VALUE: checks the record of the job's last mesh, as the job's owner.
record_says() {
    equal "$(as_owner smesh status "$JOB" --long --json | jq -cr ".meshes[-1] | $1")" "$2"
}

# The node of each rank of an attempt, in order.
nodes_of() {
    cut -d' ' -f1 "up.$1".? | xargs
}

nothing_is_left() {
    # shellcheck disable=SC2086
    ! { client_pids && node_pids $CLUSTER_NODES; } | xargs -r ps -o comm=,args= |
        grep -E '^(srun|heat|smesh-|slurmstepd)'
}
