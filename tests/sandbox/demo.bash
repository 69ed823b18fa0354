# SPDX-License-Identifier: GPL-2.0-or-later
# The guided tour: a real MPI program on the cluster that is running.

# styled CODE TEXT: in colour only on a terminal.
styled() {
    if [[ -t 1 && -z ${NO_COLOR:-} ]]; then
        printf '\e[%sm%s\e[0m\n' "$1" "$2"
    else
        echo "$2"
    fi
}

chapter() {
    echo
    styled '1;36' "== $1"
}

# show CODE: prints a line of shell as if it were typed, and runs it.
show() {
    local status=0
    echo
    styled 1 "\$ $1"
    eval "$1" 2>&1 || status=$?
    ((status == 0)) || styled 2 "(exit status $status)"
}

demo() {
    cd "$WORK" || return
    mpicc.mpich -g -o heat "$SOURCE_DIR/contrib/examples/heat.c"
    export SLURM_MPI_TYPE=pmi2 UCX_HANDLE_ERRORS=none
    echo "A private Slurm with the nodes ${CLUSTER_NODES// /, } is up. ./heat is an ordinary MPI program,"
    echo "and the variable FAULT=KIND:RANK:STEP makes one of its ranks misbehave."

    chapter "A rank crashes. The mesh names it, and stops the others."
    show "FAULT=segfault:5:3 srun --mesh=heat --mesh-on-failure=abort -N4 -n8 ./heat"
    show "scontrol show job $CLUSTER_FIRST_JOB | grep Comment"
    show "smesh status $CLUSTER_FIRST_JOB"

    chapter "A rank hangs. The others wait for it, and Slurm alone would let them wait for ever."
    show "FAULT=sleep:2:3 srun --mesh=heat --mesh-hang=3s --mesh-on-hang=abort -N4 -n8 ./heat"

    chapter "A rank is killed in the first attempt. All ranks start again, and the job succeeds."
    show "FAULT=kill:6:3:0 srun --mesh=heat --mesh-on-failure=restart -N4 -n8 ./heat"
    show "smesh list"

    echo
    echo "The cluster is now shut down. To try it yourself: contrib/mesh-sandbox shell"
}
