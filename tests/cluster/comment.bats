#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# The job's Comment, which is the user's before it is ours.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154

load helpers
load meshes

setup_file() {
    cluster_start
}

# Rank 2 crashes once the test says `touch fail`.
CRASH="if [ \$MESH_RANK = 2 ]; then until [ -e fail ]; do sleep 0.05; done; kill -SEGV \$\$; fi; $STAY"

@test "the Comment follows the ranks, after the user's own text" {
    start_mesh --mesh=train --comment='my text' -N2 --ntasks-per-node=2 sh -c "$CRASH"
    wait_for comment_is "$JOB" 'my text mesh{train:Running=0-3}'
    scontrol update JobId="$JOB" Comment='new mesh{of:mine}'
    touch fail
    wait_for comment_is "$JOB" 'new mesh{of:mine} mesh{train:Running=0-1,3;Failed=2;culprit=2@n2(SIGSEGV)}'
    touch go
    srun_returns 139
    comment_is "$JOB" 'new mesh{of:mine} mesh{train:Stopped=0-1,3;Failed=2;culprit=2@n2(SIGSEGV)}'
}

@test "text that looks like ours is kept, also by a controller that takes over" {
    local text='a mesh{x:Running=1} b mesh-lease{mine} mesh{m:Running=0}'
    start_mesh --mesh=m --comment="$text" sh -c "$STAY"
    wait_for comment_is "$JOB" "$text  mesh{m:Running=0}"
    kill -KILL "$(controller_pid "$JOB")"
    wait_for "smesh events $JOB --json | jq -se 'any(.epoch == 2)'"
    smesh wait "$JOB" --for=Running --timeout=60s
    touch go
    srun_returns 0
    comment_is "$JOB" "$text  mesh{m:Stopped=0}"
}

@test "JSON stays JSON, also when the job edits it with jq" {
    srun --mesh=m --comment='{"project": "x"}' true
    comment_is "$(last_job)" '{"project": "x","slurm-mesh":"mesh{m:Stopped=0}"}'
    srun --mesh=m --comment='["x", 1]' true
    comment_is "$(last_job)" '["x", 1]'

    start_mesh --mesh=m --comment='{"step":1}' sh -c "$STAY"
    wait_for "job_comment $JOB | grep Running"
    scontrol update JobId="$JOB" Comment="$(job_comment "$JOB" | jq -cS '.step += 1')"
    touch go
    srun_returns 0
    comment_is "$JOB" '{"step":2,"slurm-mesh":"mesh{m:Stopped=0}"}'
}

@test "the lease's mark comes and goes inside a JSON object" {
    need_scheduler
    cluster_start --nodes 1 --scheduler
    local job
    job=$(sbatch --parsable --mesh-ttl=1s --comment='{"a":1}' --wrap 'sleep 1000')
    wait_for "job_comment $job | jq -er '.[\"slurm-mesh\"]' | grep '^mesh-lease{expired=0@'"
    srun --jobid="$job" sh -c "$STAY" 3>&- &
    wait_for comment_is "$job" '{"a":1}'
    touch go
    wait
}

@test "once the user has changed it, we write only at a failure and at the end" {
    cluster_start --nodes 1 --plugin-args comment=1s
    cat >script <<'EOF'
#!/bin/bash
comment() { squeue --noheader --jobs="$SLURM_JOB_ID" --format=%k; }
srun --mesh=first true
until [[ $(comment) == *Stopped* ]]; do sleep 0.1; done
scontrol update JobId="$SLURM_JOB_ID" Comment=mine
for name in a b; do srun --mesh=$name sleep 1; done
comment
srun --mesh=bad false 2>/dev/null
until [[ $(comment) == *culprit* ]]; do sleep 0.1; done
srun --mesh=last sleep 1
comment
EOF
    sbatch --wait --output=out script
    equal "$(sed -n 1p out)" mine
    lacks "$(sed -n 2p out)" last
    equal "$(job_comment "$(last_job)")" \
        'mine mesh{b:Stopped=0} mesh{bad:Failed=0;culprit=0@n1(exit 1)} mesh{last:Stopped=0}'
}

@test "under salloc, a series of meshes beside a user who changes it gets one write at most" {
    cluster_start --nodes 1 --plugin-args comment=1h
    salloc --quiet bash -c 'srun --mesh=first true
        for i in {1..6}; do
            scontrol update JobId="$SLURM_JOB_ID" Comment=v$i
            srun --mesh=m$i true
            squeue --noheader --jobs="$SLURM_JOB_ID" --format=%k
        done' >seen
    equal "$(cut -d' ' -f1 seen | xargs)" "v1 v2 v3 v4 v5 v6"
    (($(grep -c mesh seen) <= 1))
}

@test "many short meshes cost a few writes, and the end shows the last ones and the last failure" {
    local began=$SECONDS writes
    sbatch --wait --wrap 'srun --mesh=bad false; for i in $(seq 24); do srun --mesh=m$i true; done'
    comment_is "$(last_job)" \
        'mesh{bad:Failed=0;culprit=0@n1(exit 1)} mesh{m23:Stopped=0} mesh{m24:Stopped=0}'
    writes=$(comment_writes "$(last_job)")
    # A burst of five, one for each 30 s, the failure and the last.
    ((writes >= 1 && writes <= 5 + (SECONDS - began + 1) / 30 + 2))
    equal "$(smesh list "$(last_job)" --noheader | wc -l)" 25
}

@test "under salloc the final state is there when salloc has returned" {
    salloc --quiet -N2 srun --mesh=a true
    comment_is "$(last_job)" 'mesh{a:Stopped=0-1}'
}

@test "under salloc a rapid series of meshes never leaves one shown as live" {
    cluster_start --nodes 1 --plugin-args comment=1h
    # Five ends use up their budget, and leave some of the one for changes unless they are slow.
    salloc --quiet sh -c 'for i in 1 2 3 4 5; do srun --mesh=m$i true; done
        srun --mesh=last timeout 10 sh -c "until squeue -ho %k | grep -q last:; do sleep 0.1; done"' || true
    contains "$(job_comment "$(last_job)")" Stopped
    lacks "$(job_comment "$(last_job)")" Running
    lacks "$(job_comment "$(last_job)")" NotExist
}

@test "beside 900 bytes of the user's text, sets of ranks are replaced by counts" {
    local text
    text=$(printf '{"note": "%0888d"}' 7)
    run -1 srun --mesh=m --comment="$text" -N4 -n64 sh -c 'exit $((MESH_RANK % 2))'
    contains "$(job_comment "$(last_job)")" "${text%\}}"',"slurm-mesh":"mesh{m:Stopped=#32;Failed=#32;culprit='
}

@test "comment=off writes nothing" {
    cluster_start --nodes 1 --plugin-args comment=off
    run -1 srun --mesh false
    mesh_has "$(last_job)" .ranks '{"Failed":"0"}'
    equal "$(comment_writes "$(last_job)")" 0
}
