# SPDX-License-Identifier: GPL-2.0-or-later
# The suites of tests. A suite is named KIND/NAME, and suite_KIND NAME runs it and prints TAP.

# What a full run repeats on Debian 13, whose Slurm is newer.
DEBIAN_13_SUITES=(cluster/{status,crash,pool,respawn,scheduler_bundles})

# These suites take long for their number of tests.
# shellcheck disable=SC2034
SLOW_SUITES=(cluster/{differential,checkpoint_crash,kernel,chaos,scale})

# The first rows of tests/matrix/sites.txt, which have every value of every setting among them.
SITES_IN_EVERY_RUN=3

list_files() {
    local kind=$1 ending=$2 file
    for file in $(source_files "tests/$kind/*$ending"); do
        echo "$kind/$(basename "$file" "$ending")"
    done
}

# A chroot has no linters, since their other releases have other findings.
list_suites() {
    [[ ${SANDBOX_IN_CHROOT:-} ]] || printf 'lint/%s\n' clang-{format,tidy} layout shellcheck flake8 mypy
    list_files unit _test.c
    printf 'sim/%s\n' cases random
    [[ -z $(source_files 'contrib/python/tests/*.py') ]] || echo python/smesh
    list_files cluster .bats
    echo matrix/pairs
    awk '$1 ~ /^[0-9]+$/ { print "matrix/" $1 }' "$SOURCE_DIR/tests/matrix/sites.txt"
    list_files fuzz _fuzz.c
    echo dist/distcheck
    [[ ${SANDBOX_IN_CHROOT:-} ]] || echo debian/13
}

# The groups of packages that these suites need.
packages_for() {
    local suite
    echo build cluster slurm test
    for suite; do
        case $suite in
        lint/*) echo lint ;;
        fuzz/*) echo fuzz ;;
        debian/*) echo chroot ;;
        python/*) echo torch ;;
        matrix/[0-9]*) echo mpi openmpi accounting ;;
        cluster/scheduler_accounting) echo accounting ;;
        cluster/*)
            grep -owE 'need_(mpi|pmix|openmpi|mpi4py|lammps|torch|accounting|packaging|frameworks)' \
                "$SOURCE_DIR/tests/$suite.bats" | cut -d _ -f 2 || true
            ;;
        esac
    done
}

# as_one_test NAME COMMAND...
as_one_test() {
    local output
    if output=$("${@:2}" 2>&1); then
        echo "ok 1 $1"
    else
        echo "not ok 1 $1"
        echo "$output" >"$BUILD_DIR/logs/${1// /-}.out"
        tail -n 140 <<<"$output"
    fi
}

suite_lint() {
    as_one_test "$1" "lint_${1//-/_}"
}

# The limit is on CPU time, as these run at a low priority.
suite_unit() {
    local program=tests/unit/$1_test
    make_in "$BUILD_DIR/tree" -s "$program" &&
        (cd "$BUILD_DIR/tree" && ulimit -t 600 &&
            TESTS_DIR=$SOURCE_DIR/tests CMOCKA_MESSAGE_OUTPUT=TAP "$program")
}

# The simulator, under ASan and UBSan.
suite_sim() {
    local arguments=("$1")
    [[ $1 == cases ]] || arguments+=("${SANDBOX_SIM_HISTORIES:-2000}")
    make_in "$BUILD_DIR/tree" -s tests/sim/sim-asan &&
        "$BUILD_DIR/tree/tests/sim/sim-asan" "${arguments[@]}"
}

suite_python() {
    PYTHONPATH=$SANDBOX_PREFIX/share/slurm-mesh/python PYTHONDONTWRITEBYTECODE=1 \
        "$PYTHON" -m pytest -p no:cacheprovider -q -rA contrib/python/tests |
        sed -E 's/^PASSED/ok/; s/^(FAILED|ERROR) /not ok /; s/^SKIPPED (.*)/ok # skip \1/'
}

suite_cluster() {
    bats --tap --timing --print-output-on-failure "tests/cluster/$1.bats"
}

# suite_matrix SITE: the journeys, on that row of tests/matrix/sites.txt.
suite_matrix() {
    if [[ $1 == pairs ]]; then
        bats --tap --print-output-on-failure tests/matrix/pairs.bats
    elif (($1 > SITES_IN_EVERY_RUN)) && [[ -z ${SANDBOX_LONG:-} ]]; then
        echo "ok 1 # skip runs only with SANDBOX_LONG=1"
    else
        SITE=$1 bats --tap --timing --print-output-on-failure tests/matrix/journeys.bats
    fi
}

# A finding is kept in build/fuzz, and the next run uses the corpus that has grown there.
fuzz() {
    local tree=$BUILD_DIR/fuzz seeds=$SOURCE_DIR/tests/fuzz/corpus/$1
    local sanitizers="-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
    [[ -d $seeds ]] || seeds=''
    configure_in "$tree" CC=clang "CFLAGS=-O1 -g $sanitizers" &&
        make_in "$tree" fuzzer FUZZER="$1" && cd "$tree" && mkdir -p "corpus/$1" &&
        "./$1_fuzz" -max_total_time="${SANDBOX_FUZZ_SECONDS:-3}" -timeout=60 -verbosity=0 \
            -print_final_stats=1 -artifact_prefix="$tree/$1-" "corpus/$1" ${seeds:+"$seeds"}
}

suite_fuzz() {
    as_one_test "fuzz $1" fuzz "$1"
}

distcheck() {
    configure_in "$BUILD_DIR/dist" &&
        make_in "$BUILD_DIR/dist" distcheck DISTCHECK_CONFIGURE_FLAGS=CFLAGS=-O0
}

suite_dist() {
    as_one_test "make distcheck" distcheck
}

suite_debian() {
    if ((EUID != 0)) || ! unshare --mount --pid --fork true; then
        echo "ok 1 # skip a chroot needs root and namespaces"
        return
    fi
    local status=0
    CFLAGS="-O1 -g" SANDBOX_WITHOUT=torch chroot_run "$1" test "${DEBIAN_13_SUITES[@]}" \
        &>"$BUILD_DIR/logs/debian-$1.out" || status=$?
    cat "$BUILD_DIR/debian-$1"/src/build/logs/*.tap || true
    ((status == 0)) || sed 's/^/# /' "$BUILD_DIR/logs/debian-$1.out"
    return "$status"
}
