# SPDX-License-Identifier: GPL-2.0-or-later
# Runs suites side by side and adds up their results.

# shellcheck source-path=SCRIPTDIR
source "${BASH_SOURCE[0]%/*}/cluster.bash"
source "${BASH_SOURCE[0]%/*}/chroot.bash"
source "${BASH_SOURCE[0]%/*}/lint.bash"
source "${BASH_SOURCE[0]%/*}/suites.bash"

SUITE_SECONDS=$((1500 + ${SANDBOX_FUZZ_SECONDS:-0}))

# select_suites [NAME...]: a name is a suite, a kind, or what follows the slash.
select_suites() {
    local all name
    all=$(list_suites)
    (($#)) || echo "$all"
    for name; do
        awk -F / -v name="$name" '$0 == name || $1 == name || $2 == name { print; found = 1 }
            END { exit !found }' <<<"$all" ||
            die "there are no tests called $name: see mesh-sandbox test --list"
    done
}

# tally FILE...
tally() {
    awk '/^(not )?ok( |$)/ {
        if (tolower($0) ~ /# skip/) skipped++
        else if ($1 == "ok") passed++
        else failed++
    }
    END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped }' "$@"
}

# Prints one line, then each skip with its reason, and the rest of its output if it failed.
report_suite() {
    local suite=$1 log=$2 seconds=$3 counts
    counts=$(tally "$log")
    if [[ $counts == *" 0 failed"* ]]; then
        printf 'ok    %-28s %4d s  %s\n' "$suite" "$seconds" "${counts/, 0 failed/}" |
            sed 's/, 0 skipped//'
        sed -n '/^\(not \)\{0,1\}ok .*# skip/Is/^/      /p' "$log"
    else
        printf 'FAIL  %-28s %4d s  %s (see %s)\n' "$suite" "$seconds" "$counts" "$log"
        grep -avE '^(ok |1\.\.)' "$log" | cut -c -300 | sed -n '1,150s/^/      /p'
    fi
}

# Runs in a shell of its own. A suite that dies, runs out of time or runs nothing has failed.
run_suite() {
    local suite=$1 log=$BUILD_DIR/logs/${1/\//-}.tap status=0 report
    SECONDS=0
    # shellcheck disable=SC2016
    timeout --kill-after=20 "$SUITE_SECONDS" bash -o pipefail -c \
        'source "$0"; cd "$SOURCE_DIR" && "suite_$1" "$2"' \
        "${BASH_SOURCE[0]}" "${suite%/*}" "${suite#*/}" >"$log" 2>&1 </dev/null &
    trap 'kill $!' INT TERM
    wait $! || status=$?
    if [[ $(tally "$log") == *" 0 failed"* ]] && { ((status)) || ! grep -q '^ok' "$log"; }; then
        printf '\nnot ok %s ended with status %s\n' "$suite" "$status" >>"$log"
    fi
    report=$(report_suite "$suite" "$log" "$SECONDS")
    echo "$report"
}

# run_lane WIDTH NICENESS: runs the suites named on standard input.
run_lane() {
    # shellcheck disable=SC2016
    nice -n "$2" env --default-signal xargs -r -n 1 -P "$1" \
        bash -c 'source "$0"; run_suite "$1"' "${BASH_SOURCE[0]}"
}

# Sorts the suites on standard input, so that no lane starts a long one when the others are done.
# The number of tests stands in for the time.
longest_first() {
    local suite weight
    while read -r suite; do
        weight=$(grep -cs '^@test' "$SOURCE_DIR/tests/$suite.bats") || weight=15
        [[ " ${SLOW_SUITES[*]} " != *" $suite "* ]] || weight=1000
        echo "$weight $suite"
    done | sort --stable --key=1,1nr | cut -d ' ' -f 2
}

# Cluster tests mostly wait, so several files run at once. Suites that only compute run beside them.
run_tests() {
    local suites groups builders='^debian|^cluster.packaging'
    suites=$(select_suites "$@" | awk '!seen[$0]++') || exit 2
    # shellcheck disable=SC2086
    groups=$(packages_for $suites)
    # In the background. A test that needs the frameworks waits for them.
    [[ $groups != *frameworks* ]] || install_frameworks &
    # shellcheck disable=SC2086
    install_packages ${groups//frameworks/} && fetch_slurm_source || exit
    notice "building"
    build || exit
    # Even with SANDBOX_PREFIX, these need a tree to compile in.
    [[ $suites != *lint/clang-tidy* && $suites != *unit/* && $suites != *sim/* ]] ||
        [[ -f $BUILD_DIR/tree/paths.h ]] ||
        logged "$BUILD_DIR/logs/build.log" build_and_install || exit
    mkdir -p "$BUILD_DIR/logs"
    rm -f "$BUILD_DIR"/logs/*.tap
    sed -En "/$builders/d; /^(cluster|matrix)/p" <<<"$suites" | longest_first |
        run_lane "${SANDBOX_LANES:-$((2 * $(nproc)))}" 0 &
    sed -En "/$builders/p" <<<"$suites" | run_lane 1 5 &
    sed -E "/^cluster|^matrix|$builders/d" <<<"$suites" | run_lane 1 10
    wait
    tally "$BUILD_DIR"/logs/*.tap | tee "$BUILD_DIR/logs/total"
    grep -q ' 0 failed' "$BUILD_DIR/logs/total"
}

# run_benchmarks [NAME...]: one at a time. Status 77 means that one cannot run here.
run_benchmarks() {
    local name file files=() failed=0
    for name in "${@:-*}"; do
        for file in $(source_files "tests/bench/$name.sh" "tests/bench/$name.py"); do
            [[ ! -x $SOURCE_DIR/$file ]] || files+=("$file")
        done
    done
    ((${#files[@]})) || die "there is no benchmark called $*: see tests/bench"
    install_packages build cluster slurm test mpi torch bench && fetch_slurm_source && build &&
        logged "$BUILD_DIR/logs/bench.log" make_in "$BUILD_DIR/tree" bench-programs || exit
    for file in "${files[@]}"; do
        printf '\n== %s\n' "$file"
        (cd "$BUILD_DIR/tree" && "$SOURCE_DIR/$file") || (($? == 77)) || failed=1
    done
    return "$failed"
}
