#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# smesh top, in a pipe and in a real terminal.

load helpers
load meshes

setup_file() {
    cluster_start --nodes 2
}

teardown() {
    [[ ! -S tmux ]] || terminal kill-server || true
    test_teardown
}

terminal() {
    tmux -S tmux -f /dev/null "$@"
}

screen_has() {
    contains "$(terminal capture-pane -p)" "$1"
}

# Whether the alternate screen is on, the cursor shows and lines wrap.
modes_are() {
    equal "$(terminal display-message -p '#{alternate_on}#{cursor_flag}#{wrap_flag}')" "$1"
}

# Rank 5 fails when the test runs `touch fail`.
start_train() {
    # shellcheck disable=SC2016
    start_mesh --mesh=train --mesh-shape=dp=4,tp=2 -N2 -n8 --ntasks-per-node=4 sh -c '
        [ "$MESH_RANK" = 5 ] || exec sleep 300
        until [ -e fail ]; do sleep 0.05; done
        printf "Error: \033]0;title\007bad batch\n" >&2; exit 3'
    wait_for programs_run "$JOB"
}

# Starts top from dash, which does not restore the terminal's modes after a command.
start_top() {
    terminal send-keys "sh -c 'echo \$\$ >pid; exec smesh top $JOB'" Enter
    wait_for modes_are 100
    wait_for screen_has "q: quit"
}

modes_are_restored() {
    wait_for modes_are 011
    wait_for "[[ \$(stty -g -F $(terminal display-message -p '#{pane_tty}')) == $(<modes) ]]"
}

@test "a pipe gets one plain frame, by node or by coordinate, and --json has the same groups" {
    start_train
    touch fail
    wait_for mesh_has "$JOB" .verdict.culprit 5
    run -0 smesh top "$JOB"
    lacks "$output" $'\033'
    contains "$output" "o Running 7   X Failed 1   ! culprit 1"
    contains "$output" "n2   4 o   5 !   6 o   7 o"
    contains "$output" "rank 5 on n2 failed"
    contains "$output" "Failed 5: exit 3"
    run -0 smesh top "$JOB" --by=tp
    contains "$output" "tp=1   1 o   3 o   5 !   7 o"
    equal "$(smesh top "$JOB" --by=dp --json | jq -c '.meshes[0].groups[2]')" \
        '{"label":"dp=2","ranks":{"Running":"4","Failed":"5"}}'
    run -2 smesh top "$JOB" --by=pp
    contains "$output" "has no dimension pp"
    run -2 smesh top "$JOB" --interval=1ms
    run -1 smesh top "$JOB" --name=other
    run -1 smesh top 999999
}

@test "in a terminal it follows the job, the keys and a resize, and stays when the job ends" {
    need tmux
    start_train
    terminal new-session -d -x 80 -y 24 dash
    start_top
    wait_for screen_has "o Running 8"
    touch fail
    wait_for screen_has "rank 5 on n2 failed"
    terminal send-keys g
    wait_for screen_has "dp=2   4 o   5 !"
    terminal resize-window -x 30 -y 12
    wait_for screen_has "dp=2 o!"
    terminal resize-window -x 80 -y 24
    scancel "$JOB"
    wait_for screen_has "the job has ended"
    screen_has "dp=2   4 -   5 !"
}

@test "the terminal is restored after q, Ctrl-C, Ctrl-Z and signals" {
    need tmux
    start_train
    terminal new-session -d -x 80 -y 24 dash
    terminal send-keys 'stty -g >modes' Enter # tmux sets them after new-session has returned
    wait_for test -s modes
    for way in q C-c TERM HUP; do
        start_top
        if [[ $way == [A-Z][A-Z]* ]]; then
            kill -s "$way" "$(<pid)"
        else
            terminal send-keys "$way"
        fi
        modes_are_restored
    done
    start_top
    terminal send-keys C-z
    modes_are_restored
    terminal send-keys fg Enter
    wait_for screen_has "q: quit"
    terminal send-keys q
    modes_are_restored
}
