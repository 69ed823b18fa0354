#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# What real sites have: firewalls, IPv6, containers, a failing slurmctld, upgrades, and no munge.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154

load helpers
load meshes

CLIENT_PORTS=60001-60100

compile_meet() {
    # shellcheck disable=SC2046
    compile meet.c $(pkg-config --cflags --libs smesh)
}

# A batch job on n1 and n2 whose ranks pass a barrier, and which is watched and stopped from the login host.
works_across_hosts() {
    compile_meet
    JOB=$(sbatch --parsable -N2 --wrap 'srun --mesh-ready=5m meet rounds=3 ready idle=never')
    export SMESH_STATE_DIR=/nonexistent
    smesh wait "$JOB" --for=Running --timeout=60s
    on_host n2 smesh stop "$JOB" --all
    unset SMESH_STATE_DIR
    wait_for '! squeue --noheader | grep .'
    run -7 srun --mesh-on-failure=abort -N2 meet barrier 1:exit=7 idle=never
    contains "$output" "rank 1 on n2 failed first"
}

# firewall PORTS: every host drops, and counts, new connections to any port but those and Slurm's.
firewall() {
    local host
    for host in login $CLUSTER_NODES; do
        on_host "$host" nft -f - <<END || skip "this kernel has no nftables"
table inet site {
    counter dropped {}
    chain input {
        type filter hook input priority 0; policy drop;
        iif lo accept
        tcp flags & (syn | ack) != syn accept
        tcp dport { $CLUSTER_PORT-$((CLUSTER_PORT + 2)), $CLIENT_PORTS, $1 } accept
        meta l4proto { tcp, udp } counter name dropped
    }
}
END
    done
}

@test "a firewall that opens only ports= and Slurm's ports drops none of our connections" {
    need_network
    need nft
    cluster_start --nodes 2 --network --conf "SrunPortRange=$CLIENT_PORTS"
    firewall "$CLUSTER_MESH_PORTS"
    works_across_hosts
    for host in login n1 n2; do
        contains "$(on_host "$host" nft list counter inet site dropped)" "packets 0 "
    done
}

@test "a firewall that also closes ports= leaves ranks untracked, and the warning mentions it" {
    need_network
    need nft
    cluster_start --nodes 2 --network --conf "SrunPortRange=$CLIENT_PORTS"
    firewall 22
    run -0 --separate-stderr srun --mesh-on-failure=abort -N2 printenv MESH_RANK
    equal "$(sort <<<"$output" | xargs)" "0 1"
    contains "$stderr" "ranks 0-1 are Unknown"
    contains "$stderr" "firewall"
}

@test "a cluster that has only IPv6" {
    need_network
    [[ -e /proc/net/if_inet6 ]] || skip "this kernel has no IPv6"
    # shellcheck disable=SC2317
    host_address() {
        [[ $1 == login ]] && echo fd77::1 || echo "fd77::1:${1#n}"
    }
    cluster_start --nodes 2 --network --conf CommunicationParameters=EnableIPv6,DisableIPv4
    works_across_hosts
    equal "$(srun --mesh --mesh-env=torch -N2 printenv MASTER_ADDR | xargs)" "fd77::1:1 fd77::1:1"
}

@test "a login host whose first address is unreachable is reached at its second" {
    need_network
    [[ -e /proc/net/if_inet6 ]] || skip "this kernel has no IPv6"
    cluster_start --nodes 1 --network
    on_host n1 ip address add fd77::2/64 dev eth0 nodad
    echo "fd77::1 login" >>"$CLUSTER_DIR/etc/hosts"
    start_mesh --mesh sh -c "$STAY"
    contains "$(SMESH_STATE_DIR=/nonexistent on_host n1 smesh status "$JOB")" "Running  1"
}

# Sets BOX to a command prefix that runs a command with its own /tmp, /run, processes and IPC.
need_box() {
    need bwrap
    BOX=(bwrap --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --tmpfs /run --unshare-pid
        --unshare-ipc --die-with-parent --ro-bind "$SANDBOX_PREFIX" "$SANDBOX_PREFIX"
        --ro-bind "$WORK/bin" "$WORK/bin" --bind "$PWD" "$PWD")
    "${BOX[@]}" true || skip "bubblewrap cannot make namespaces here"
}

@test "ranks in bubblewrap can notify and pass a barrier, and their stderr reaches the verdict" {
    cluster_start --nodes 2
    compile_meet
    need_box
    start_mesh --mesh-ready=5m -N2 "${BOX[@]}" sh -ec "test ! -e $SLURM_CONF
        meet rounds=5 ready; smesh notify STATUS=boxed; $STAY
        [ \$MESH_RANK = 0 ] || { echo 'Error: no input' >&2; exit 3; }"
    wait_for mesh_has "$JOB" '[.details[].progress]' '["boxed","boxed"]'
    touch go
    srun_returns 3
    contains "$(<err)" "rank 1 on n2 failed first"
    contains "$(<err)" "| Error: no input"

    run -5 srun --mesh -N2 "${BOX[@]}" --unshare-user --uid 1234 meet barrier 0:abort=5 idle=never
    contains "$output" "the input is"
}

@test "a rank with a network of its own is told that it cannot reach its agent, and is still tracked" {
    cluster_start --nodes 2
    compile_meet
    need_box
    run -1 srun --mesh -N2 "${BOX[@]}" --unshare-net meet 1:barrier
    contains "$output" "agent"
    mesh_has "$(last_job)" .ranks '{"Stopped":"0","Failed":"1"}'
}

@test "while slurmctld is down a failure gets its verdict, and the Comment is written afterwards" {
    cluster_start --nodes 2 --conf MessageTimeout=5 --plugin-args comment=1s
    start_mesh --mesh=m -N2 sh -c "until [ -e go ] || [ -e go\$MESH_RANK ]; do sleep 0.05; done; exit \$MESH_RANK"
    wait_for comment_is "$JOB" 'mesh{m:Running=0-1}'
    slurmctld_stop
    touch go1
    wait_for grep "rank 1 on n2 failed first" err
    mesh_has "$JOB" .ranks '{"Running":"0","Failed":"1"}'
    refuse_calls 4
    slurmctld_start
    wait_for "job_comment $JOB | grep Failed=1"
    touch go
    srun_returns 1
}

# Listens on slurmctld's port, and disconnects that many of the controller's calls.
refuse_calls() {
    timeout 60 "$PYTHON" - "$CLUSTER_PORT" "$1" <<'END'
import socket, sys
with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as server:
    for _ in range(int(sys.argv[2])):
        server.accept()[0].close()
END
}

@test "while slurmctld does not answer, barriers work, and a failure stops the others" {
    cluster_start --nodes 2
    compile_meet
    start_mesh --mesh-on-failure=abort -N2 meet idle=go rounds=3 1:exit=7 idle=never
    local survivor
    survivor=$(mesh_field "$JOB" '.details[0].pid')
    kill -STOP "$(slurmctld_pid)"
    touch go
    wait_for is_gone "$survivor"
    wait_for mesh_has "$JOB" '[.ranks, .verdict.culprit]' '[{"Stopped":"0","Failed":"1"},"1"]'
    kill -CONT "$(slurmctld_pid)"
    srun_returns 7
    contains "$(<err)" "rank 1 on n2 failed first"
}

@test "a slurmctld that stalls as a batch job ends still gets the last Comment" {
    ! slurm_is_at_least 26.05 || skip "this srun does not return while slurmctld stalls"
    cluster_start --nodes 1
    export SMESH_STATE_DIR=$PWD/state
    JOB=$(sbatch --parsable --wrap "srun --mesh=m sh -c '$STAY'")
    wait_for comment_is "$JOB" 'mesh{m:Running=0}'
    kill -STOP "$(slurmctld_pid)"
    touch go
    wait_for jq -e .sealed "state/$CLUSTER_NAME/$JOB.0/job.json"
    sleep 1.5 # the stall outlasts the least time that the last write is given
    kill -CONT "$(slurmctld_pid)"
    wait_for job_is "$JOB" COMPLETED
    comment_is "$JOB" 'mesh{m:Stopped=0}'
}

@test "a slurmctld that stalls as a mesh starts does not hold back its ranks for long" {
    cluster_start --nodes 2
    cat >stall <<END
#!/bin/sh
kill -STOP $(slurmctld_pid)
until ps -o state= -p $(slurmctld_pid) | grep -q T; do sleep 0.05; done
END
    chmod +x stall
    srun --prolog="$PWD/stall" --mesh=m --mesh-env=torch -N2 sh -c 'echo $MESH_NAME $WORLD_SIZE $MASTER_ADDR >rank$MESH_RANK' 2>err 3>&- &
    wait_for test -s rank0 -a -s rank1
    kill -CONT "$(slurmctld_pid)"
    wait $!
    contains "$(<err)" "the ranks run untracked"
    equal "$(<rank1)" "m 2 n1"
}

@test "make install while a job runs: old and new programs work together" {
    need_network
    cluster_start --nodes 2 --network
    grep -qsx "prefix = $SANDBOX_PREFIX" "$BUILD_DIR/tree/Makefile" || skip "needs a build of the checkout"
    local stage=$CLUSTER_DIR/stage controller agent
    mkdir -p "$stage$SANDBOX_PREFIX"
    cp -aT "$SANDBOX_PREFIX" "$stage$SANDBOX_PREFIX"
    on_host login mount --bind "$stage$SANDBOX_PREFIX" "$SANDBOX_PREFIX"
    compile_meet
    JOB=$(sbatch --parsable -N2 -o out --wrap 'srun --mesh=old meet barrier idle=go rounds=3 1:exit=7; srun --mesh=new meet barrier')
    smesh wait "$JOB" --for=Running --timeout=60s
    controller=$(controller_pid "$JOB")
    agent=$(agent_pid "$JOB" 1)

    { flock 9 && make_in "$BUILD_DIR/tree" -s install DESTDIR="$stage" INSTALL=install >/dev/null 9<&-; } 9<"$BUILD_DIR"
    contains "$(readlink "/proc/$controller/exe")" "(deleted)"
    kill -KILL "$agent"
    wait_for grep "agent on n2 died" out
    kill -KILL "$controller"
    wait_for grep "controller died" out
    touch go
    wait_for job_is "$JOB" COMPLETED
    contains "$(<out)" "mesh old: rank 1 on n2 failed first"
    equal "$(smesh status "$JOB" --json | jq -c '[.meshes[].ranks]')" '[{"Stopped":"0","Failed":"1"},{"Stopped":"0-1"}]'
}

@test "without munge the ranks run untracked, with their variables and their exit code" {
    slurm_plugin auth_none >/dev/null || skip "this Slurm has no auth/none"
    cluster_start --nodes 2 --conf AuthType=auth/none --conf CredType=cred/none
    munged_stop
    run -3 --separate-stderr srun --mesh=m -N2 sh -c 'echo $MESH_NAME $MESH_RANK; exit $((MESH_RANK * 3))'
    equal "$(sort <<<"$output" | xargs)" "m 0 m 1"
    equal "$(grep -c '^mesh' <<<"$stderr")" 1
    contains "$stderr" "the ranks run untracked: munge"

    run -0 srun --mesh-on-failure=restart -N2 printenv MESH_RANK
    contains "$output" "munge"
    wait_for controller_is_gone "$(last_job)"
}
