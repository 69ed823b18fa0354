# SPDX-License-Identifier: GPL-2.0-or-later
# The linters. Each runs in SOURCE_DIR, and fails on any finding.

# lint_files PATTERN...: only those under the paths in LINT_ONLY, if that is set.
lint_files() {
    source_files "$@" | awk -v only="${LINT_ONLY:-}" '
        BEGIN { count = split(only, path) }
        { wanted = !count; for (i in path) if (index($0, path[i]) == 1) wanted = 1 }
        wanted'
}

lint_clang_format() {
    lint_files '*.[ch]' | xargs -r clang-format --dry-run --Werror 2>&1 | sed -n '/ error: /p'
}

# The scheduler plugins cannot be parsed without Slurm's source.
tidy_files() {
    if built_with_slurm_source; then
        lint_files '*.c'
    else
        lint_files '*.c' | sed '/^plugin.scheduler/d'
    fi
}

lint_clang_tidy() {
    local flags log=$BUILD_DIR/logs/clang-tidy.log
    flags="$(make_in "$BUILD_DIR/tree" -s print-lint-flags) $(pkg-config --cflags mpich)"
    # shellcheck disable=SC2016
    tidy_files | xargs -r -n 8 -P "${SANDBOX_JOBS:-$(nproc)}" \
        sh -c 'exec clang-tidy --quiet "$@" -- $0' "$flags" &>"$log" && return
    grep ' error: ' "$log" | sort -u
    echo "The path to each finding is in $log"
    return 1
}

lint_layout() {
    "$PYTHON" tests/lint/layout.py
}

lint_shellcheck() {
    lint_files '*.sh' '*.bash' '*.bats' '*.sbatch' .ci/run contrib/mesh-sandbox |
        xargs -r shellcheck --external-sources --format=gcc
}

lint_flake8() {
    lint_files '*.py' | xargs -r "$PYTHON" -m flake8
}

# Without site packages, so that the result does not depend on the PyTorch that is installed.
lint_mypy() {
    lint_files 'contrib/*.py' | sed '/\/tests\//d' |
        MYPYPATH=contrib/python xargs -r "$PYTHON" -m mypy --strict --no-site-packages \
            --ignore-missing-imports --cache-dir="$BUILD_DIR/mypy"
}
