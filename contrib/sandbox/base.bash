# SPDX-License-Identifier: GPL-2.0-or-later
# Where things are, and how the sandbox speaks and waits.

SOURCE_DIR=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
export SOURCE_DIR BUILD_DIR=${SANDBOX_BUILD:-$SOURCE_DIR/build}
[[ :$PATH: == *:/usr/sbin:* ]] || PATH+=:/usr/sbin:/sbin

say() {
    echo "mesh-sandbox: $*" >&2
}

die() {
    say "$@"
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# logged FILE COMMAND...: keeps the command's output in FILE, and shows its end on failure.
logged() {
    local log=$1
    shift
    mkdir -p "${log%/*}"
    "$@" >"$log" 2>&1 && return
    tail -n 40 "$log" >&2
    say "$1 failed: all of its output is in $log"
    return 1
}

# wait_for [-t SECONDS] COMMAND...: a lone word is taken as shell code.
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
