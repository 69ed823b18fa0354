#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# The real controller with hundreds of fake agents. tests/bench/scale.sh has the full size.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154

load helpers
load meshes
load swarm

setup_file() {
    need_swarm
    cluster_start --nodes 1
}

# start_swarm NODES [SETTING=VALUE...]
start_swarm() {
    new_job
    swarm_open "$1" 8 "${@:2}"
    swarm_order start
    smesh wait "$JOB" --for=Running --timeout=2m
}

@test "4,000 ranks that fail at once get one verdict, which names the one that was no victim" {
    start_swarm 500
    swarm_order fail 0 2344 "$VICTIM_STDERR"
    swarm_order fail 2345 2345 "$CULPRIT_STDERR"
    swarm_order fail 2346 3999 "$VICTIM_STDERR"
    swarm_close
    equal "$(grep -c 'more with' said)" 1
    contains "$(<said)" "rank 2345 on sim293 failed first"
    mesh_has "$JOB" .ranks '{"Failed":"0-3999"}'
    equal "$(smesh events "$JOB" --json | jq -s '[.[] | select(.status == "Failed") | .ranks |
        splits(",") | [splits("-") | tonumber] | range(first; last + 1)] | sort == [range(4000)]')" true
}

@test "one failure among 4,000 ranks stops the others under abort" {
    start_swarm 500 on-failure=abort
    swarm_order fail 7 7 "$CULPRIT_STDERR"
    wait_for mesh_has "$JOB" '[.state, .ranks]' '["aborted",{"Stopped":"0-6,8-3999","Failed":"7"}]'
    swarm_close
}

@test "500 agents find the controller that follows a killed one" {
    start_swarm 500
    kill -KILL "$CONTROLLER"
    swarm_order fail 9 9 "$CULPRIT_STDERR"
    wait_for mesh_has "$JOB" '[.ranks, .verdict.culprit]' '[{"Running":"0-8,10-3999","Failed":"9"},"9"]'
    swarm_close
}

@test "with more nodes than descriptors the rest are Unknown, and the controller still answers" {
    ulimit -n 296
    new_job
    swarm_open 400 1 lost=15s
    swarm_order start
    wait_for grep "descriptors for only 200 nodes" said
    wait_for "smesh status $JOB | grep -E 'Running +200 '"
    wait_for "smesh status $JOB | grep -E 'Unknown +200 '"
    swarm_close
    lacks "$(<said)" "record is not kept"
    lacks "$(<said)" "The plugin may be missing"

    swarm_open 400 1
    swarm_order start
    wait_for grep "descriptors for only" said
    swarm_close
}

@test "a mesh of more ranks than the limit is refused, and the next one runs" {
    new_job
    run -1 "$SWARM" "$JOB" 1 1048577 </dev/null
    contains "$output" "a mesh has at most 1048576 ranks"
    "$SWARM" "$JOB" 1 1 <<<start
    mesh_has "$JOB" .ranks '{"Stopped":"0"}'
}

@test "meshes one after another leave no descriptor open" {
    start_swarm 2
    local busy
    busy=$(controller_descriptors)
    swarm_close
    for _ in {1..40}; do
        "$SWARM" "$JOB" 2 8 <<<start >/dev/null
    done
    wait_for "((\$(controller_descriptors) < $busy))"
    equal "$(smesh list "$JOB" --noheader | grep -c finished)" 41
}
