# SPDX-License-Identifier: GPL-2.0-or-later
# What the tests of reshard share.
# shellcheck disable=SC2154 # bats sets output and lines

shards() {
    "$PYTHON" "$SOURCE_DIR/tests/cluster/programs/shards.py" "$@"
}

# archive FILE NAME=TEXT...
archive() {
    shards archive "$@"
}

names() {
    local shard
    for shard; do tar -tf "$shard"; done | xargs
}

# same_files FOLDER FOLDER: the shards hold the same names, bytes, modes and times.
same_files() {
    local folder listings=()
    for folder; do
        listings+=("$(shards list "$folder"/*.[tz]* | sort)")
    done
    [[ ${listings[0]} ]] && equal "${listings[1]}" "${listings[0]}"
}

# refused TEXT FLAG...: one line, the status for bad input, and nothing left in out/.
refused() {
    run -2 smesh reshard "${@:2}"
    contains "$output" "$1"
    equal "${#lines[@]}" 1
    equal "$(ls -A out 2>/dev/null)" ""
}

# Shards that use no disk space, but take minutes to compress.
slow_input() {
    shards hollow slow 2 2000
}
