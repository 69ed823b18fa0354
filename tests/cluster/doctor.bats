#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# smesh doctor, on clusters that are each broken in one way.

load helpers
load meshes

# doctor STATUS [OPTION...]: leaves the findings in the file `found`, and stderr in `errors`.
doctor() {
    local code=0
    smesh doctor --json --wait=60s "${@:2}" >found 2>errors || code=$?
    equal "$code" "$1" || ! cat errors found
    jq -e 'all(.findings[]; .level == "ok" or (.cure | length > 0))' found
}

# found CHECK LEVEL: a line "HOSTS: TEXT" for each such finding.
found() {
    jq -r --arg check "$1" --arg level "$2" '.findings[] |
        select(.check == $check and .level == $level) | "\(.hosts | join(",")): \(.text)"' found
}

@test "a healthy cluster passes, for a plain user, and only idle nodes are taken" {
    need_root
    cluster_start --nodes 3
    run -0 as_user nobody smesh doctor --wait=60s
    contains "${lines[0]}" "will allocate one CPU on 3 idle nodes of partition main, in 1 job"
    contains "$output" "0 problems, "
    contains "$output" " 0 not checked"
    wait_for '! squeue --noheader | grep .'

    before=$(last_job)
    doctor 0 --dry-run
    contains "$(<errors)" "would allocate one CPU on 3 idle nodes"
    doctor 0 --local
    equal "$(jq .complete found) $(last_job)" "false $before"

    salloc --no-shell --nodelist=n2 --ntasks=1
    scontrol update NodeName=n3 State=DRAIN Reason=test
    doctor 0
    contains "$(<errors)" "on 1 idle node of"
    equal "$(found nodes 'not checked')" $'n3: left alone, being drained\nn2: left alone, being mixed'
}

@test "inside a job it checks the job's nodes, beside a step that fills them" {
    cluster_start --nodes 2
    start_mesh --mesh -N2 --exclusive sh -c "$STAY"
    SLURM_JOB_ID=$JOB SLURM_JOB_NODELIST='n[1-2]' doctor 0
    contains "$(<errors)" "on 2 nodes of this job, and allocate nothing"
    contains "$(found plugin ok)" "n1,n2"
    equal "$(jq .complete found) $(last_job)" "true $JOB"
    touch go
    srun_returns 0
}

@test "nodes that cannot be allocated are not checked, and no job is left" {
    cluster_start --nodes 1
    scontrol update PartitionName=main MaxTime=1
    doctor 0 --wait=1s
    contains "$(found nodes 'not checked')" "n1: not visited: srun failed: "
    wait_for '! squeue --noheader | grep .'
}

@test "it names the node that lacks the plugin, and a wrong word or a doubled line in plugstack.conf" {
    cluster_start --nodes 3 --no-plugin-on n2 --plugin-args hang=20
    doctor 1
    contains "$(found plugin problem)" "n2: Slurm does not load spank_mesh.so"
    equal "$(jq -c '[.findings[] | select(.level == "problem") | .hosts]' found)" '[["n2"]]'
    contains "$(found plugin ok)" "n1,n3"
    contains "$(found plugin warning)" "hang=20 has no unit"

    line=$(<"$CLUSTER_DIR/etc/plugstack.conf")
    echo "$line" >>"$CLUSTER_DIR/etc/plugstack.conf"
    doctor 1 --local
    contains "$(found plugin problem)" "loads spank_mesh.so more than once"

    echo "# no plugin" >"$CLUSTER_DIR/etc/plugstack.conf"
    run -1 smesh doctor --local
    contains "$output" "Slurm does not load spank_mesh.so"
    contains "$output" "cure: put \`optional "
}

@test "it names a node whose smesh is too old to run the checks" {
    printf '#!/bin/sh\nexit 2\n' >old
    printf '#!/bin/sh\nmv %s/old %s/smesh\n' "$PWD" "$PWD" >prolog
    chmod 755 old prolog
    cluster_start --nodes 1 --conf "TaskProlog=$PWD/prolog"
    cp "$(command -v smesh)" smesh
    PATH=$PWD:$PATH doctor 1
    contains "$(found programs problem)" "n1: there is no $PWD/smesh of this version"
    run -0 smesh --help
    [[ $output != *doctor-node* ]]
}

@test "where Slurm does not use munge, it says why jobs run untracked" {
    compgen -G '/usr/lib*/*/slurm*/auth_none.so' || skip "this Slurm has no auth/none"
    cluster_start --nodes 2 --conf AuthType=auth/none --conf CredType=cred/none
    munged_stop
    run -0 srun --mesh -N2 true
    contains "$output" untracked
    wait_for nodes_idle
    doctor 1
    contains "$(found munge problem)" "n1,n2"
    contains "$(found munge problem)" ": jobs run untracked, since"
    equal "$(found munge ok)" ""
    contains "$(found plugin ok)" "n1,n2"
}

@test "where Slurm needs munge too, the nodes are not checked" {
    need_long
    cluster_start --nodes 1
    munged_stop
    doctor 1
    contains "$(found munge problem)" "jobs run untracked"
    contains "$(found nodes 'not checked')" "the nodes"
    munged_start
}

@test "it finds a closed port range, and in which direction" {
    need nft
    need_network
    cluster_start --nodes 2 --network
    doctor 0
    contains "$(found ports ok)" "n2: $CLUSTER_MESH_PORTS is open to n1"
    wait_for '! squeue --noheader | grep .'
    on_host n1 nft "add table inet wall; add chain inet wall in { type filter hook input priority 0; };
        add rule inet wall in tcp dport $CLUSTER_MESH_PORTS drop"
    doctor 1
    equal "$(found ports problem)" "n1: $CLUSTER_MESH_PORTS is closed from login: Connection timed out
n2: $CLUSTER_MESH_PORTS is closed to n1: Connection timed out"
    contains "$(found ports ok)" "n1,n2: $CLUSTER_MESH_PORTS is open to login"
}

@test "it checks every partition within its limits, and finds a state directory that is not shared" {
    cat >prolog <<END
#!/bin/sh
[ "\$SLURMD_NODENAME" != n2 ] || echo "export SMESH_STATE_DIR=$PWD/apart"
END
    chmod 755 prolog
    cluster_start --nodes 3 --conf "TaskProlog=$PWD/prolog" \
        --conf "PartitionName=main Nodes=n[1-2] Default=YES MaxNodes=1 State=UP" \
        --conf "PartitionName=other Nodes=n[2-3] State=UP"
    doctor 0
    contains "$(<errors)" "2 idle nodes of partition main, in 2 jobs"
    contains "$(<errors)" "1 idle node of partition other, in 1 job"
    contains "$(found state warning)" "n2: the folder is not shared with"
    equal "$(jq .complete found)" true
}

@test "a missing state directory is reported and not created, and bad options are refused" {
    cluster_start --nodes 1
    rm -r "$CLUSTER_DIR/state"
    doctor 1 --local
    contains "$(found state problem)" "cannot use state_dir=$CLUSTER_DIR/state"
    [[ ! -e $CLUSTER_DIR/state ]]
    SMESH_STATE_DIR=$SLURM_CONF/folder doctor 1 --local
    contains "$(found state problem)" "no records are kept"
    doctor 1 --nodelist=nonesuch
    contains "$(found nodes problem)" "none was checked"
    run -2 smesh doctor --wait=5
    run -2 smesh doctor --wait=1h
}

@test "it reports whether slurmctld really uses the scheduler plugins" {
    need_scheduler
    cluster_start --nodes 1 --scheduler
    doctor 0 --local
    contains "$(found scheduler ok)" "places bundles, and reclaims"
    sed -i -E '/^Preempt(Type|Mode)=/d; s/^PluginDir=(.*):(.*)/PluginDir=\2:\1/' "$SLURM_CONF"
    slurmctld_restart
    doctor 1 --local
    contains "$(found scheduler problem)" "slurmctld does not use them"
}
