# SPDX-License-Identifier: GPL-2.0-or-later
# --mesh-idle. The site writes no Comments, so that a Slurm before 24.11 may shrink a job once.

load helpers

# A job has this long to start the work that keeps it busy.
IDLE=5s

setup_file() {
    cluster_start --nodes 3 --cpus 2 --plugin-args comment=off
}

nodes_are() {
    equal "$(squeue --noheader --jobs="$1" --format=%N)" "$2"
}

shrinks_freely() {
    printf '24.11\n%s\n' "$(srun --version | cut -d' ' -f2)" | sort --version-sort --check=quiet
}

@test "a forgotten salloc ends, a pending job starts on its nodes, and the user is told why" {
    # shellcheck disable=SC2016
    salloc -N3 --exclusive --mesh-idle=$IDLE sh -c 'echo $$ >started; exec sleep 600' 2>stderr 3>&- &
    wait_for test -s started
    sbatch -N3 --wrap 'touch second'
    wait_for test -e second
    wait_for grep -F "ends: it has been idle for $IDLE (--mesh-idle)" stderr
    kill "$(<started)" || true
}

@test "a forgotten salloc --no-shell ends too" {
    job=$(salloc --no-shell -N2 --mesh-idle=1s 2>&1 | grep -oP 'Granted job allocation \K\d+')
    wait_for job_is "$job" CANCELLED
    wait_for "smesh events $job | grep 'has been idle for 1s'"
}

@test "a plain step and an unexpired lease keep their nodes, and the idle node is given back" {
    job=$(sbatch --parsable -N3 --exclusive --mesh-idle=$IDLE -o out --wrap '
        smesh lease acquire --bundles=cpu=1 --ttl=1h >lease
        srun -N1 -n1 -w n3 sh -c "until test -e go; do sleep 0.1; done" && touch survived
        sleep 600')
    wait_for nodes_are "$job" 'n[1,3]'
    wait_for grep -q "gave n2 back to Slurm: idle for $IDLE" out
    srun -w n2 true
    equal "$(smesh offers "$job" --noheader --parsable2 | cut -d'|' -f1,2 | xargs)" "n1|1 n3|2"
    touch go
    wait_for test -e survived
    smesh lease release --job="$job" "$(<lease)"
    wait_for job_is "$job" CANCELLED
    wait_for grep -q "ends: it has been idle" out
}

@test "steps too short to be seen keep the job" {
    # shellcheck disable=SC2016
    run -0 salloc -N2 --mesh-idle=$IDLE bash -c 'while ((SECONDS < 8)); do srun true || exit; sleep 0.7; done'
    lacks "$output" idle
}

@test "short steps from outside keep the job too, until they stop" {
    job=$(sbatch --parsable -N2 --mesh-idle=$IDLE -o out --wrap 'touch started; sleep 600')
    wait_for test -e started
    for ((end = SECONDS + 8; SECONDS < end; )); do
        srun -Q --jobid="$job" --overlap -N1 -n1 -w n2 true
        sleep 2.5
    done
    nodes_are "$job" 'n[1-2]'
    lacks "$(<out)" idle
    wait_for job_is "$job" CANCELLED
}

@test "work counts in a job that a step has submitted, and under a cleared environment" {
    cat >work.sh <<'END'
#!/bin/sh
env -i timeout 6 sh -c 'while :; do head -c 1000000 /dev/zero | cat >/dev/null; sleep 0.1; done; :'
touch survived
END
    srun -Q -N1 env -u SLURM_JOB_ID sbatch -Q --mesh-idle=2s -o out work.sh
    wait_for '! squeue --noheader | grep .'
    [[ -e survived ]]
}

@test "a script that works without a step keeps the job, its nodes and its lease, until it goes idle" {
    cat >work.py <<'END'
import time
end = time.time() + 8
while time.time() < end:
    sum(range(1000000))
    time.sleep(0.1)
END
    job=$(sbatch --parsable -N2 --mesh-idle=$IDLE --mesh-ttl=2s -o out --wrap '
        python3 work.py; smesh events >events 2>&1; srun -N2 touch survived; sleep 600')
    wait_for job_is "$job" CANCELLED
    [[ -e survived ]]
    lacks "$(<events)" expired
    wait_for "smesh events $job | grep expired"
}

@test "a session that Slurm has adopted into the job keeps it" {
    need_root
    need_cgroup
    cluster_start --nodes 1 --cgroup --conf PrologFlags=Contain
    job=$(sbatch --parsable --mesh-idle=3s -o out --wrap 'touch started; sleep 600')
    wait_for test -e started
    sh -c 'sleep 8; touch survived' 3>&- &
    echo $! >"$(echo /sys/fs/cgroup/freezer/slurm*/uid_0/job_"$job"/step_extern)/cgroup.procs"
    wait_for job_is "$job" CANCELLED
    [[ -e survived ]]
}

@test "where a shrink would lock the job, its nodes are kept and the user is told" {
    ! shrinks_freely || skip "this Slurm can shrink a job freely"
    job=$(sbatch --parsable -N2 --mesh-idle=$IDLE --mesh-ttl=1h -o out --wrap 'srun -N1 -n1 sleep 600')
    wait_for grep -q "keeps its idle nodes until all are idle: without slurmdbd" out
    nodes_are "$job" 'n[1-2]'
    scontrol update jobid="$job" comment=mine
}

@test "where Slurm allows it, nodes are given back one after another" {
    shrinks_freely || skip "needs Slurm 24.11, or slurmdbd"
    job=$(sbatch --parsable -N3 --mesh-idle=$IDLE -o out --wrap '
        srun --overlap -N1 -n1 -w n1 sleep 600 &
        srun --overlap -N1 -n1 -w n2 sh -c "until test -e go; do sleep 0.1; done"
        wait')
    wait_for nodes_are "$job" 'n[1-2]'
    touch go
    wait_for nodes_are "$job" n1
    scontrol update jobid="$job" comment=mine
    srun --jobid="$job" --overlap true
}

@test "a job without options of its own has no controller" {
    # shellcheck disable=SC2016
    run -0 salloc -Q sh -c 'pgrep -af "smesh-(helper job $PPID|controller $SLURM_JOB_ID $PPID)$"; true'
    equal "$output" ""
}
