#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Every fault of crashtest at every file system call of saves, prunes, a restore and a recovery.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/helpers.bash"
source "$SOURCE_DIR/tests/crash/crash.bash"
source "$SOURCE_DIR/tests/crash/checkpoint.bash"

# crashtest decides what a power cut leaves, so the files may be where a sync costs nothing.
programs=$(mktemp -d)
scratch=$(mktemp -d /dev/shm/checkpoint-crash.XXXXXX)
trap 'rm -rf "$programs" "$scratch"' EXIT
need_crashtest "$programs"
need_forked_saver "$programs"
cd "$scratch"

total=0
for name in ${PARTS:-first_saves saves_and_prunes restore recovery}; do
    result=$("crash_$name") || {
        echo "$result"
        exit 1
    }
    echo "${name//_/ }: $result"
    total=$((total + ${result%% *}))
done
echo "$total crash tests: nothing committed was lost or torn"
