# SPDX-License-Identifier: GPL-2.0-or-later
# Paths, messages and waiting, for all of the sandbox.

SOURCE_DIR=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
export SOURCE_DIR BUILD_DIR=${SANDBOX_BUILD:-$SOURCE_DIR/build}
export PYTHON=${SANDBOX_PYTHON:-/usr/bin/python3}
[[ :$PATH: == *:/usr/sbin:* ]] || PATH+=:/usr/sbin:/sbin

notice() {
    echo "mesh-sandbox: $*" >&2
}

die() {
    notice "$@"
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# Prints the prefix of the Slurm that is first in PATH, unless that is the system's own.
other_slurm_prefix() {
    local program
    program=$(command -v slurmd) && program=$(realpath "$program") &&
        [[ ${program%/*/*} != /usr ]] && echo "${program%/*/*}"
}

# slurm_plugin NAME: prints the path of one of Slurm's own plugins, such as mpi_pmix.
slurm_plugin() {
    local prefix
    prefix=$(other_slurm_prefix) || prefix=/usr
    compgen -G "$prefix/lib*/slurm*/$1.so" || compgen -G "$prefix/lib*/*/slurm*/$1.so"
}

# slurm_is_at_least RELEASE: such as 24.11.
slurm_is_at_least() {
    SLURM_CONF=/dev/null slurmd -V | awk -v least="$1" '{ print least; print $2 }' |
        sort --version-sort --check=quiet
}

# source_files [PATTERN...]: the project's own files, relative to SOURCE_DIR.
source_files() (
    cd "$SOURCE_DIR" || exit
    if [[ -e .git ]] && have git; then
        git ls-files --cached --others --exclude-standard
    else
        find . \( -name build -o -name build-aux -o -name '*.cache' -o -name .git \) -prune -o \
            ! -type d -printf '%P\n'
    fi | sort | while read -r file; do
        for pattern in "${@:-*}"; do
            # shellcheck disable=SC2053
            [[ $file != $pattern || ! -e $file ]] || { echo "$file" && break; }
        done
    done
)

# logged FILE COMMAND...: keeps the command's output in FILE, and shows its end on failure.
logged() {
    local log=$1
    shift
    mkdir -p "${log%/*}"
    "$@" >"$log" 2>&1 && return
    tail -n 40 "$log" >&2
    notice "that failed: the whole output is in $log"
    return 1
}

# wait_for [-t SECONDS] COMMAND...: retries until it succeeds. A single argument is shell code.
wait_for() {
    local wait_limit=60 wait_pause=2 wait_output
    if [[ $1 == -t ]]; then
        wait_limit=$2
        shift 2
    fi
    (($# > 1)) || set -- eval "$1"
    local wait_end=$((SECONDS + wait_limit))
    until wait_output=$("$@" 2>&1); do
        if ((SECONDS > wait_end)); then
            printf 'waited %s s in vain for: %s\n%s\n' "$wait_limit" "${*#eval}" "$wait_output" >&2
            return 1
        fi
        sleep "${wait_pause}e-2"
        wait_pause=$((wait_pause < 20 ? wait_pause + 2 : 20))
    done
}
