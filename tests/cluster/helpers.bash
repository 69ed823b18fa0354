# SPDX-License-Identifier: GPL-2.0-or-later
# What the cluster tests share. A test file looks like this:
#
#     load helpers
#     setup_file() { cluster_start --nodes 2; }
#     @test "..." { run -0 srun --mesh -N2 true; }
#
# Each test starts in an empty directory that all users can write. After it, its jobs are cancelled,
# and a cluster that it started itself is stopped. A file that defines its own setup, teardown or
# teardown_file calls test_setup, test_teardown or cluster_stop from there. Benchmarks may source
# this file too. SANDBOX_PREFIX=DIR tests that installation; without it the checkout is built.
#
# The cluster
#   cluster_start [OPTION...]      nodes n1, n2...; returns when all are idle. The options in
#                                  SANDBOX_CLUSTER go first
#     --nodes N                    4
#     --cpus, --gpus, --memory N   16, 0 and 16000 (MiB); "4,2,0" goes by node, the last repeats
#     --conf LINE                  adds a line to slurm.conf, or replaces the one with that key;
#                                  KEY= leaves that setting out
#     --smt                        two threads to a core
#     --accounting                 with slurmdbd; this user and daemon have the account "project"
#     --plugin-args WORDS          follow state_dir= and ports= in plugstack.conf
#     --required, --no-plugin, --no-plugin-on NODE
#     --slurmctld-wrapper WORDS    go before slurmctld: variables (A=b), a command, or both
#     --network                    a network and host name for each node; clients run on "login"
#     --scheduler[=HOW]            with the select and preempt plugins: on, asan, valgrind or off;
#                                  SANDBOX_SCHEDULER=HOW is the default of every cluster
#     --cgroup                     proctrack/cgroup
#     --constrain-devices          --cgroup, and opening $CLUSTER_DIR/dev/gpuN gives EPERM if denied
#     --sluggish                   jobs linger, and ranks start late and unevenly, as on a busy machine
#   cluster_stop                   ends every process of the cluster and removes its directory
#   cluster_reset                  cancels all jobs and waits until the nodes are idle
#   cluster_logs [LINES]           the ends of the daemons' logs
#   slurmctld_stop, slurmctld_start, slurmctld_restart, slurmctld_pid, munged_stop, munged_start
#
#   It exports SLURM_CONF, MUNGE_SOCKET, PATH, PYTHONPATH, PKG_CONFIG_PATH, what gloo, MPICH (use
#   srun --mpi=pmi2) and Open MPI (--mpi=pmix) need, SANDBOX_PREFIX, CLUSTER_NAME, CLUSTER_NODES,
#   CLUSTER_FIRST_JOB (the first job's id, which differs between clusters), CLUSTER_MESH_PORTS
#   (LOW-HIGH), WORK (writable by all) and CLUSTER_DIR, which holds etc/plugstack.conf,
#   log/{slurmctld,n1}.log and state/. SOURCE_DIR is the checkout, and BUILD_DIR/tree its build.
#
# Nodes
#   node_pids NODE                 slurmd and everything that came from it
#   node_freeze, node_thaw, node_kill NODE...;  node_start NODE
#   node_partition, node_heal NODE;  on_host HOST COMMAND...;  host_address HOST   (with --network)
#
# Tests
#   wait_for [-t SECONDS] COMMAND...   until it succeeds, 60 s at most; one argument is shell code.
#                                      It runs in a subshell, and its output shows only on failure
#   run ...                            bats' own, but its output lacks Slurm's messages about waiting
#   without_waiting                    drops the same lines from standard input
#   job_state JOB;  job_is JOB STATE;  job_comment JOB;  last_job
#   contains TEXT PART;  lacks TEXT PART;  equal ACTUAL EXPECTED     print what differs
#   as_user USER COMMAND...        as nobody or daemon, who may be unable to read SOURCE_DIR
#   compile FILE.c [FLAG...]       to $WORK/bin/FILE, which is on PATH; FILE is looked up in
#                                  tests/cluster/programs, then in the checkout
#   compile_mpi FILE.c [FLAG...]   the same with MPICH;  compile_openmpi, with Open MPI. Plain mpicc and
#                                  mpirun may be either: use mpirun.mpich or mpirun.openmpi
#   slurm_is_at_least RELEASE;  slurm_plugin NAME      the latter prints its path, or fails
#   use_examples                   copies contrib/examples to $EXAMPLES, which all users can read
#   PYTHON                         the interpreter that has PyTorch
#
# Skipping, with the reason. In setup_file these return, and then every test of the file skips
#   need COMMAND...;  need_root;  need_network;  need_cgroup;  need_slurm MIN_RELEASE
#   need_mpi (MPICH);  need_openmpi;  need_mpi4py;  need_lammps;  need_torch;  need_accounting
#   need_pmix                      srun --mpi=pmix, which mpi4py and LAMMPS need too under srun
#   need_frameworks                installs a current PyTorch, Lightning, accelerate, JAX, submitit
#                                  and webdataset with micromamba, and sets FRAMEWORKS_PYTHON
#   need_scheduler                 the installation has the select and preempt plugins
#   need_py_spy                    also puts it on PATH
#   need_ray;  need_current_torch  for benchmarks: install them with micromamba, and set
#                                  RAY_PYTHON or CURRENT_TORCH_PYTHON
#   need_long                      too slow for every run: runs only with SANDBOX_LONG=1
#
# A test has 300 s, unless its file sets BATS_TEST_TIMEOUT.

# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/../../tests/sandbox/cluster.bash"

: "${BATS_TEST_TIMEOUT:=300}"

# A job or step holds its CPUs for a moment after its srun has returned. So whether the next one
# has to wait, and prints a message about that, is chance.
WAITING_MESSAGES='^(srun|salloc): (Pending job allocation [0-9]+'
WAITING_MESSAGES+='|job [0-9]+ (queued and waiting for|has been allocated) resources'
WAITING_MESSAGES+='|Waiting for resource configuration|Nodes [^ ]+ are ready for job'
WAITING_MESSAGES+='|Job [0-9]+ step creation (temporarily|still) disabled, retrying .*'
WAITING_MESSAGES+='|Step created for .*)$'

without_waiting() {
    LC_ALL=C sed -E "/$WAITING_MESSAGES/d"
}

# drop_waiting TEXT LINES: the names of two of the variables that run sets.
drop_waiting() {
    [[ ${!1:-} =~ (srun|salloc):\  ]] || return 0
    printf -v "$1" %s "$(without_waiting <<<"${!1}")"
    IFS=$'\n' read -rd '' -a "${2?}" <<<"${!1}" || true
}

if declare -F bats_require_minimum_version >/dev/null; then
    bats_require_minimum_version 1.8.0
    eval "verbatim_$(declare -f run)"
    run() {
        verbatim_run "$@" || return
        drop_waiting output lines
        drop_waiting stderr stderr_lines
    }
else
    skip() {
        echo "skipped: $*"
        exit 77
    }
fi

test_setup() {
    disown -a # or a bare `wait` would wait for bats' own timer
    [[ -z ${SKIP_FILE:-} ]] || skip "$SKIP_FILE"
    FILE_CLUSTER=${CLUSTER_DIR:-}
    TEST_DIR=$(mktemp -d /tmp/mesh-test.XXXXXX)
    chmod 1777 "$TEST_DIR"
    cd "$TEST_DIR" || return
}

test_teardown() {
    [[ ${TEST_DIR:-} ]] || return 0
    [[ ${BATS_TEST_COMPLETED:-} || -z ${CLUSTER_DIR:-} ]] || cluster_logs 8
    if [[ ${CLUSTER_DIR:-} != "$FILE_CLUSTER" ]]; then
        cluster_stop
    elif [[ -d ${CLUSTER_DIR:-} ]]; then
        cluster_reset && sanitizer_is_silent
    fi || return
    chmod -R u+rwX "$TEST_DIR" && rm -rf --one-file-system "$TEST_DIR"
}

setup() {
    test_setup
}

teardown() {
    test_teardown
}

teardown_file() {
    cluster_stop
}

cluster_reset() {
    local jobs
    jobs=$(squeue --noheader --format=%F | sort -u)
    [[ $jobs ]] || return 0
    # shellcheck disable=SC2086
    scancel --quiet --full --signal=KILL $jobs 2>/dev/null || true
    # shellcheck disable=SC2086
    scancel --quiet $jobs 2>/dev/null || true
    wait_for '! squeue --noheader | grep .'
}

job_state() {
    squeue --noheader --states=all --jobs="$1" --format=%T
}

job_is() {
    equal "$(job_state "$1")" "$2"
}

job_comment() {
    squeue --noheader --states=all --jobs="$1" --format=%k
}

last_job() {
    squeue --noheader --states=all --format=%A | sort -n | tail -n 1
}

equal() {
    [[ $1 == "$2" ]] || ! printf 'expected: %s\n but got: %s\n' "$2" "$1" >&2
}

contains() {
    [[ $1 == *"$2"* ]] || ! printf 'expected to find: %s\nin: %s\n' "$2" "$1" >&2
}

lacks() {
    [[ $1 != *"$2"* ]] || ! printf 'did not expect: %s\nin: %s\n' "$2" "$1" >&2
}

as_user() {
    local user=$1 home=$CLUSTER_DIR/home/$1
    shift
    install -d -o "$user" -g "$(id -g "$user")" "$home"
    on_host login setpriv --reuid="$user" --regid="$(id -g "$user")" --clear-groups \
        env -u XDG_STATE_HOME HOME="$home" USER="$user" LOGNAME="$user" "$@"
}

compile_with() {
    local compiler=$1 file=$2
    shift 2
    [[ -z ${SKIP_FILE:-} ]] || return 0
    if [[ -f $SOURCE_DIR/tests/cluster/programs/$file ]]; then
        file=$SOURCE_DIR/tests/cluster/programs/$file
    elif [[ ! -f $file ]]; then
        file=$SOURCE_DIR/$file
    fi
    mkdir -p "${WORK:?start a cluster first}/bin"
    [[ :$PATH: == *":$WORK/bin:"* ]] || export PATH=$WORK/bin:$PATH
    "$compiler" -D_GNU_SOURCE -O1 -g -Wall -Wextra -Werror -I"$SOURCE_DIR" \
        -o "$WORK/bin/$(basename "$file" .c)" "$file" "$@"
}

compile() {
    compile_with cc "$@"
}

compile_mpi() {
    compile_with mpicc.mpich "$@"
}

compile_openmpi() {
    compile_with mpicc.openmpi "$@"
}

use_examples() {
    [[ -z ${SKIP_FILE:-} ]] || return 0
    export EXAMPLES=${WORK:?start a cluster first}/examples
    cp -RT "$SOURCE_DIR/contrib/examples" "$EXAMPLES" && chmod -R a+rX "$EXAMPLES"
}

# bats 1.8 cannot skip from setup_file: there, nothing is started or compiled, and each test skips.
skip_because() {
    [[ " ${FUNCNAME[*]} " == *" setup_file "* ]] || skip "$1"
    export SKIP_FILE=${SKIP_FILE:-$1}
}

need() {
    local name
    for name; do
        have "$name" || skip_because "$name is not installed"
    done
}

need_root() {
    ((EUID == 0)) || skip_because "needs root"
}

need_network() {
    network_available || skip_because "cannot make network namespaces here"
}

need_cgroup() {
    cgroup_available || skip_because "needs root and the freezer of cgroup v1"
}

need_scheduler() {
    build || return
    scheduler_available || skip_because "the scheduler plugins were not built"
}

need_mpi() {
    need mpicc.mpich
}

need_slurm() {
    slurm_is_at_least "$1" || skip_because "needs Slurm $1 or later"
}

need_openmpi() {
    need mpicc.openmpi mpirun.openmpi
}

need_pmix() {
    slurm_plugin mpi_pmix >/dev/null || skip_because "this Slurm was built without PMIx"
}

need_accounting() {
    need slurmdbd mariadbd mariadb mariadb-install-db
}

need_lammps() {
    need lmp
}

need_module() {
    "$PYTHON" -c 'import importlib.util as i, sys; sys.exit(not i.find_spec(sys.argv[1]))' "$1" ||
        skip_because "$PYTHON has no $1"
}

need_torch() {
    need_module torch
}

need_mpi4py() {
    need_module mpi4py
}

need_frameworks() {
    install_frameworks || skip_because "installing the frameworks takes micromamba"
    export FRAMEWORKS_PYTHON=$BUILD_DIR/tools/frameworks/bin/python
}

need_py_spy() {
    have py-spy || install_tool py-spy py-spy || true
    have py-spy || export PATH=$PATH:$BUILD_DIR/tools/py-spy/bin
    need py-spy
}

need_ray() {
    install_tool ray python=3.11 ray-core || skip_because "installing Ray takes micromamba"
    export RAY_PYTHON=$BUILD_DIR/tools/ray/bin/python
}

need_current_torch() {
    need_frameworks
    export CURRENT_TORCH_PYTHON=$FRAMEWORKS_PYTHON
}

need_long() {
    [[ ${SANDBOX_LONG:-} ]] || skip_because "runs only with SANDBOX_LONG=1"
}
