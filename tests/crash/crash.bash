# SPDX-License-Identifier: GPL-2.0-or-later
# For suites and benchmarks that run crashtest, after helpers.bash. `crashtest --help` says more.

# need_crashtest FOLDER: builds it there and puts it on PATH, or skips.
need_crashtest() {
    local status=0 why
    [[ -z ${SKIP_FILE:-} ]] || return 0
    mkdir -p "$1/crashtest-probe"
    cc -O1 -D_GNU_SOURCE -I"$SOURCE_DIR" -pthread -o "$1/crashtest" \
        "$SOURCE_DIR"/tests/crash/{crashtest,disk,intercept}.c || return
    export PATH=$1:$PATH
    why=$(crashtest --list "$1/crashtest-probe" ls "$1/crashtest-probe" 2>&1) || status=$?
    ((status != 77)) || skip_because "$why"
}
