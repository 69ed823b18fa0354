# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck disable=SC2016
# libsmesh as it is installed, and its collectives through real agents and controllers.

load helpers
load meshes

setup_file() {
    cluster_start --nodes 3
    # shellcheck disable=SC2046
    compile meet.c $(pkg-config --cflags --libs smesh)
}

agent_of() {
    grep -Fxf <(node_pids "$1") <(pgrep -x smesh-agent)
}

is_other_than() {
    local old=$1 new
    shift
    new=$("$@") && [[ $new != "$old" ]]
}

# Kills the process that the command names, and waits for the one that takes its place.
replace() {
    local pid
    wait_for "$@"
    pid=$("$@")
    kill -KILL "$pid"
    wait_for is_other_than "$pid" "$@"
}

@test "the library loads only libc, and exports only versioned calls of its header" {
    local library=$SANDBOX_PREFIX/lib/libsmesh.so
    run -0 readelf -d "$library"
    contains "$output" "soname: [libsmesh.so.1]"
    equal "$(grep NEEDED <<<"$output" | grep -Ev 'libc\.so|ld-linux|ld64|libpthread|san\.so')" ""
    equal "$(nm -D --defined-only "$library" | awk '$2 != "A" { print $3 }' | sort)" \
        "$(grep -E '^[a-z]' "$SANDBOX_PREFIX/include/smesh.h" | grep -Eo 'smesh_[a-z_]+\(' |
            sed 's/(/@@SMESH_1/' | sort)"
}

@test "a C++ program builds with pkg-config and runs alone" {
    need c++
    printf '#include <smesh.h>\nint main() { return smesh_barrier() + smesh_size() - 1; }\n' >alone.cc
    # shellcheck disable=SC2046
    c++ -Wall -Wextra -pedantic -Werror -o alone alone.cc $(pkg-config --cflags --libs smesh)
    ./alone
}

@test "each rank knows its number, attempt, role and coordinates" {
    run -0 srun --mesh-shape=dp=2,tp=2 -N2 -n4 meet who
    equal "$(sort <<<"$output")" "$(printf '%s/4 attempt=0 role= tp=%s\n' 0 0 1 1 2 0 3 1)"
}

@test "ready, heartbeats and progress reach the mesh" {
    srun --mesh-ready=5m -n1 meet ready progress=halfway touch=up await=go &
    wait_for test -e up
    wait_for "smesh status $(last_job) --long | grep Running | grep halfway"
    touch go
    wait $!
}

@test "minimums are right, also when a rank runs one program after another" {
    run -0 srun --mesh -N3 -n7 sh -c 'meet rounds=50 && meet rounds=1 && meet rounds=20'
}

@test "nobody leaves a barrier before the last rank has entered it" {
    run -0 srun --mesh -N2 -n4 sh -c 'touch "in.$MESH_RANK"; meet barrier; ls in.* | wc -l'
    equal "$output" $'4\n4\n4\n4'
}

@test "rounds go on while agents and controllers are killed" {
    srun --mesh -N3 -n6 meet barrier touch=up until=stop rounds=10 &
    wait_for test -e up
    for node in n1 n2 n3; do
        replace agent_of "$node"
        replace controller_pid "$(last_job)"
    done
    touch stop
    wait $!
}

@test "a barrier fails, and names the rank, when one has ended" {
    run -1 srun --mesh -N2 -n4 meet barrier 2:exit=0 barrier
    equal "$(grep -c '^meet: the ranks cannot all meet: rank [0-9] has' <<<"$output")" 3
    contains "$output" "rank 2 has ended"
    contains "$output" "exited 0 while the others still needed it"
    equal "$(smesh status "$(last_job)" --json | jq -c '.meshes[0].verdict | [.culprit, .tag, .confidence, .victims, .error]')" \
        '["2","exit 0","likely","0-1,3",null]'
}

@test "a rank that waits at one barrier too many does not put the blame on those that finished" {
    run -1 srun --mesh -N2 -n4 sh -c '[ $MESH_RANK = 1 ] || exec meet barrier
        until smesh status | grep -qE "Stopped +3 "; do sleep 0.05; done &
        meet barrier barrier || { wait; exit 1; }'
    equal "$(smesh status "$(last_job)" --json | jq -c '.meshes[0].verdict | [.culprit, .victims]')" '["","1"]'
}

@test "the verdict blames the rank that crashed, and not those whose barrier failed" {
    # After a SIGKILL, srun may drop the last of the ranks' output.
    run srun --mesh -N2 -n4 --error=stderr.%t meet barrier 2:kill barrier
    contains "$(cat stderr.?)" "rank 2 has failed"
    equal "$(smesh status "$(last_job)" --json | jq -r '.meshes[0].verdict.culprit')" 2
}

@test "a barrier fails when the controller stays out of reach" {
    # Stop srun's helper too, or it would start another controller.
    srun --mesh-lost=3s -N2 -n2 sh -c 'meet barrier touch=up idle=go barrier 2>"stderr.$MESH_RANK"' &
    wait_for test -e up
    local frozen=("$(our_pids "smesh-helper mesh $(last_job) ")" "$(controller_pid "$(last_job)")")
    kill -STOP "${frozen[@]}"
    touch go
    wait_for "grep 'no answer from the job.s controller' stderr.0" || true
    kill -CONT "${frozen[@]}"
    wait $! || true
    contains "$(cat stderr.0)" "no answer from the job's controller"
}

@test "a barrier fails when a node is lost" {
    srun --mesh-lost=3s -N2 -n2 sh -c 'meet barrier touch=up 1:idle=go barrier 2>"stderr.$MESH_RANK"' &
    wait_for test -e up
    node_freeze n2
    wait_for test -s stderr.0 || true
    node_thaw n2
    touch go
    wait $! || true
    contains "$(cat stderr.0)" "node n2 is lost"
}

@test "a barrier fails when a node has no plugin" {
    cluster_start --nodes 2 --no-plugin-on n2
    # shellcheck disable=SC2046
    compile meet.c $(pkg-config --cflags --libs smesh)
    run -1 srun --mesh-lost=1500ms -N2 -n2 meet barrier
    contains "$output" "node n2 runs no mesh agent"
    contains "$output" "are not a tracked mesh"
}

@test "an abort gives srun its code and message, and frees ranks from their barrier" {
    run -7 srun --mesh -N2 -n4 sh -c 'trap "" TERM; meet barrier 3:abort=7 3:exit=0 barrier'
    contains "$output" "meet: the ranks cannot all meet: rank 3 aborted: the input is gone"
    lacks "$output" $'\033'
    equal "$(smesh status "$(last_job)" --json | jq -r '.meshes[0].state')" aborted
}

@test "only the first abort counts" {
    run -7 srun --mesh -N2 -n2 sh -c \
        'trap "" TERM; meet barrier 0:abort=7 0:touch=first 1:idle=first 1:abort=9'
    lacks "$output" "rank 1 aborted"
}

@test "an abort is not retried" {
    run -7 srun --mesh-on-failure=restart -N2 -n2 meet who barrier 1:abort=7 1:exit=7 barrier
    lacks "$output" "attempt=1"
}

@test "tasks that are no mesh, or that respawn, are told why they cannot use collectives" {
    run -1 srun -n2 meet barrier
    contains "$output" "2 tasks (SLURM_STEP_NUM_TASKS) are not a tracked mesh"
    run srun --mesh-on-failure=respawn --mesh-restarts=1 -n2 meet barrier
    contains "$output" "under --mesh-on-failure=respawn"
    run -0 salloc -n2 meet barrier
}

@test "an agent serves neither another user nor another node's rank" {
    need_root
    run -1 srun --mesh -N2 -n2 sh -c 'MESH_RANK=$((1 - MESH_RANK)) meet barrier'
    contains "$output" "MESH_RANK is not a rank of this node"

    cat >connect.py <<'END'
import os, socket
os.setuid(int(os.environ["AS"]))
agent = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
agent.connect("\0" + os.environ["MESH_AGENT"][1:])
try:
    agent.send(b"hello")
    print("answered" if agent.recv(999) else "turned away")
except ConnectionError:
    print("turned away")
END
    run -0 srun --mesh -n1 sh -c "AS=0 $PYTHON connect.py; AS=1 $PYTHON connect.py"
    equal "$output" $'answered\nturned away'
}
