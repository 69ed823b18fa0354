# SPDX-License-Identifier: GPL-2.0-or-later
# smesh plan, offers and lease, and --mesh-resources.

load helpers

setup_file() {
    cluster_start --nodes 3 --cpus 4 --gpus 2,1,0 --memory 4000
}

# Starts a job on n1 and n2 that does nothing, and points the test's smesh commands at it.
start_job() {
    JOB=$(sbatch --parsable -w 'n[1-2]' --exclusive --mem=1000 --gres=gpu:1 "$@" \
        --wrap 'touch started; exec sleep 600')
    wait_for test -e started
    export SLURM_JOB_ID=$JOB
}

free_of() {
    smesh offers --json | jq "[.offers[].resources.$1] | add"
}

states_are() {
    local list
    list=$(smesh lease list --json) &&
        equal "$(jq -r '[.leases[].state] | join(" ")' <<<"$list")" "$1"
}

# Waits for the controller's writes. A reply waits only 2 s for them, but `smesh events` waits for all.
await_record() {
    local message
    message=$(smesh events "$JOB" 2>&1) || contains "$message" "has no events"
}

record_file() {
    await_record
    find "$CLUSTER_DIR/state" -path "*/$JOB.0/$1" | grep .
}

# There can be several for a moment: each client that finds no controller starts one.
controller_pids() {
    pgrep -f "^$SANDBOX_PREFIX/libexec/slurm-mesh/smesh-controller $JOB " | while read -r pid; do
        grep -qszx "SLURM_CONF=$SLURM_CONF" "/proc/$pid/environ" && echo "$pid"
    done
}

local_record() {
    find /dev/shm -maxdepth 1 -name "slurm-mesh.*.$CLUSTER_NAME.$JOB.*" | grep .
}

kill_controller() {
    await_record
    # shellcheck disable=SC2046
    kill -KILL $(controller_pids)
}

@test "the same bundles on the same offers get the same placement, with no Slurm" {
    echo '{"version": 1, "offers": [{"node": "a", "resources": {"cpu": 4}},
        {"node": "b", "resources": {"cpu": 8, "gpu": 2}}]}' >offers.json
    echo '[{"role": "learner", "CPU": 4, "GPU": 1}, {"CPU": 1, "GPU": 0.25, "count": 4}, {"CPU": 3}]' >ray.json
    export SLURM_CONF=/nonexistent
    run -0 smesh plan --offers=offers.json --bundles=@ray.json --json
    equal "$(jq -c '[.placement[] | [.bundle, .node, .gpus[]]]' <<<"$output")" \
        '[[0,"b",0],[1,"b",1],[2,"b",1],[3,"b",1],[4,"b",1],[5,"a"]]'
    equal "$(smesh plan --offers=offers.json --json \
        --bundles=role=learner,GPU=1,cpu=4+4:gpu=.25:cpu=1+cpu=3)" "$output"
    run -0 smesh plan --offers=offers.json --bundles=@ray.json --parsable2 --noheader
    equal "${lines[1]}" '1-4|-|b|1|cpu=1:gpu=0.25'
    export SLURM_CONF=$CLUSTER_DIR/etc/slurm.conf
}

@test "plan distinguishes infeasible, undecided and invalid requests" {
    echo '[{"node": "a", "resources": {"cpu": 10}}, {"node": "b", "resources": {"cpu": 10}}]' >offers.json
    run -1 smesh plan --offers=offers.json --bundles=3:cpu=6 --json
    equal "$(jq -c '[.feasible, .reason[:12]]' <<<"$output")" '[false,"cpu is short"]'
    run -1 smesh plan --offers=offers.json --bundles=cpu=5+2:cpu=4+cpu=3+2:cpu=2 --steps=1 --json
    equal "$(jq .feasible <<<"$output")" null
    run -2 smesh plan --offers=offers.json --bundles=cpu=1+gpu=1.5
    contains "$output" "group 2, column 7: gpu=1.5 is a fraction above one"
    run -2 smesh plan --offers=offers.json --bundles=cpu=1 --strategy=tight
    contains "$output" "--strategy=tight is not a strategy"
    run -2 smesh plan --offers=nothing.json --bundles=cpu=1
    contains "$output" nothing.json
}

# refused_cheaply TEXT OPTION...: with 300 MB of memory and 20 s of CPU.
refused_cheaply() {
    local message code=0
    message=$(prlimit --as=300000000 --cpu=20 smesh plan "${@:2}" 2>&1) || code=$?
    equal "$code" 2 && contains "$message" "$1"
}

@test "a file past a limit is refused cheaply, and one at the limit is read" {
    echo '[{"node": "a", "resources": {"cpu": 1000000}}]' >offers.json
    repeat() { python3 -c 'import sys; print("[" + ",".join([sys.argv[2]] * int(sys.argv[1])) + "]")' "$@"; }
    repeat 5000000 '{}' >objects.json
    repeat 5000000 '""' >strings.json
    repeat 100001 '{"CPU": 1}' >many.json
    head -c 5000000 /dev/zero | tr '\0' '[' >deep.json
    for file in objects strings many deep; do
        refused_cheaply "too many bundles: the limit is 100000" --offers=offers.json --bundles=@$file.json
    done
    refused_cheaply "the limit is 1000000 values" --offers=objects.json --bundles=cpu=1
    refused_cheaply "larger than the limit of 16M" --offers=offers.json --bundles=@/dev/zero
    refused_cheaply "larger than the limit of 64M" --offers=/dev/zero --bundles=cpu=1
    repeat 100000 '{"CPU": 1, "GPU": 0, "memory": 0, "seat": 0, "role": "a", "count": 1}' >most.json
    run -0 prlimit --as=300000000 smesh plan --offers=offers.json --bundles=@most.json --noheader
    contains "$output" 0-99999
}

@test "placements are as good as those of an exact solver" {
    need glpsol
    python3 "$BATS_TEST_DIRNAME/programs/placement_oracle.py" "$([[ ${SANDBOX_LONG:-} ]] && echo 2000 || echo 150)"
}

@test "offers --cluster shows what no job has, and plan uses it outside a job" {
    other=$(sbatch --parsable -w n1 -c 3 --mem=1500 --gres=gpu:1 --wrap 'sleep 600')
    wait_for job_is "$other" RUNNING
    scontrol update nodename=n3 state=drain reason=test
    run smesh offers --cluster --parsable2
    scontrol update nodename=n3 state=resume
    equal "$(cut -d'|' -f1-4 <<<"$output")" $'NODE|CPU|MEM|GPU\nn1|1|2500M|1\nn2|4|4000M|1\nn3|0|0|0'
    run -0 smesh plan --bundles=cpu=2:gpu=1 --json
    equal "$(jq -r '.placement[0].node' <<<"$output")" n2
}

@test "the pool is the job's allocation, and its offers exclude the leases" {
    start_job --mesh-resources=disk=1G,seat=2
    equal "$(smesh offers --json | jq -c '.offers[1]')" \
        '{"node":"n2","resources":{"cpu":4,"mem":1000,"gpu":1,"disk":1024,"seat":2}}'
    lease=$(smesh lease acquire --bundles=2:cpu=4:gpu=0.25:seat=1)
    equal "$(free_of cpu) $(free_of seat) $(free_of mem)" "0 2 2000"
    run -1 smesh plan --bundles=cpu=1
    smesh offers --json | smesh plan --offers=- --bundles=2:gpu=0.75
    run -0 smesh lease list --id="$lease" --json
    equal "$(jq -c '.leases[0].placement[1] | [.node, .cpus, .gpus]' <<<"$output")" '["n2",[0,1,2,3],[0]]'
    unset SLURM_JOB_ID
    smesh lease release --job="$JOB" "$lease"
    run -0 smesh lease release --job="$JOB" "$lease"
    equal "$output" ""
    run -1 smesh lease renew --job="$JOB" "$lease"
    contains "$output" "was released"
    equal "$(SLURM_JOB_ID=$JOB free_of cpu)" 8
}

@test "a size has its unit in tables and reasons, and in JSON it is in MiB" {
    start_job --mesh-resources=disk=30G,seat=4096
    lease=$(smesh lease acquire --bundles=disk=10G:seat=1024)
    shown=$(smesh lease list --noheader --parsable2 | cut -d'|' -f7)
    equal "$shown" disk=10G:seat=1024
    equal "$(smesh lease list --json | jq -r '.leases[0].bundles')" disk=10240:seat=1024
    equal "$(smesh plan --bundles="$shown" --noheader --parsable2 | cut -d'|' -f5)" "$shown"
    smesh lease release "$lease"
    run -1 smesh plan --bundles=3:disk=20G
    contains "$output" "3 bundles need disk=20G, and there is room for 2"
}

@test "a lease that the job could never hold is refused at once, and evicts nobody" {
    start_job
    smesh lease acquire --bundles=cpu=1 --ttl=1ms
    run -1 smesh lease acquire --bundles=3:cpu=1:mem=600
    equal "${#lines[@]}" 1
    contains "$output" "the job can never hold these bundles: mem is short"
    run -1 smesh lease acquire --bundles=seat=1
    contains "$output" "seat is short"
    wait_for states_are expired
}

@test "a waiting request shows its reason, is overtaken by one that fits, and is granted later" {
    start_job
    first=$(smesh lease acquire --bundles=cpu=4)
    run -1 smesh lease acquire --bundles=2:cpu=4 --timeout=0s
    contains "$output" "no lease within 0s: cpu is short: the bundles need 8, with 4 on offer"
    run -1 smesh lease acquire --bundles=2:cpu=4 --timeout=200ms
    states_are granted
    smesh lease acquire --bundles=2:cpu=4 >large 2>message 3>&- &
    wait_for grep -q "waiting for the lease: cpu is short" message
    younger=$(smesh lease acquire --bundles=cpu=1 --timeout=0s)
    smesh lease release "$first"
    run -1 smesh lease acquire --bundles=cpu=1 --timeout=0s
    contains "$output" "room is kept for the older lease"
    smesh lease release "$younger"
    wait $!
    equal "$(smesh lease list --noheader --parsable2 | cut -d'|' -f1,2)" "$(<large)|granted"
}

@test "a request leaves the queue when its sender dies" {
    start_job
    smesh lease acquire --bundles=2:cpu=4
    smesh lease acquire --bundles=cpu=1 3>&- &
    wait_for states_are "granted waiting"
    kill -KILL $!
    wait_for states_are granted
}

@test "an expired lease works and can be renewed until its resources are needed" {
    start_job
    older=$(smesh lease acquire --bundles=cpu=4 --ttl=1ms)
    newer=$(smesh lease acquire --bundles=cpu=4 --ttl=1ms)
    wait_for states_are "expired expired"
    wait_for "smesh lease list --json | jq -e '.leases[0].expires_in < 0'"
    equal "$(free_of cpu)" 8
    smesh lease acquire --bundles=cpu=1 --timeout=0s
    run -1 smesh lease renew "$older"
    contains "$output" "lease $older was reclaimed"
    smesh lease renew "$newer" --ttl=1h
    states_are "granted granted"
    contains "$(smesh events "$JOB")" "lease $older was reclaimed"
}

@test "a waiting request gets the resources of a lease that expires" {
    start_job
    smesh lease acquire --bundles=2:cpu=4 --ttl=1s
    smesh lease acquire --bundles=cpu=1 --timeout=60s
    states_are granted
}

@test "the ranks of a reclaimed lease are Stopped, and gone before the new lease is granted" {
    start_job
    lease=$(smesh lease acquire --bundles=2:cpu=4 --ttl=1ms)
    # shellcheck disable=SC2016
    srun --mesh=old --mesh-lease="$lease" --mesh-grace=1s --mesh-on-failure=restart \
        sh -c 'trap "" TERM; echo $$ >pid$MESH_RANK; exec sleep 600' 3>&- &
    wait_for test -s pid0 -a -s pid1
    smesh lease acquire --bundles=cpu=1 --timeout=0s
    [[ ! -e /proc/$(<pid0) && ! -e /proc/$(<pid1) ]]
    wait $! && false
    run -0 smesh status --name=old --long
    contains "$output" Stopped
    contains "$output" "lease $lease was reclaimed"
}

@test "leases, the job's resources and a waiting request survive the controller" {
    start_job --mesh-resources=seat=1 --export=NONE
    lease=$(smesh lease acquire --bundles=2:seat=1:cpu=1.5 --ttl=1h)
    before=$(smesh lease list --id="$lease" --json | jq -c '.leases[0].placement')
    smesh lease acquire --bundles=seat=1 >second 3>&- &
    wait_for states_are "granted waiting"
    kill_controller
    equal "$(smesh lease list --id="$lease" --json | jq -c '.leases[0].placement')" "$before"
    equal "$(free_of cpu) $(free_of seat)" "5 0"
    smesh lease release "$lease"
    wait $!
    smesh lease renew "$(<second)"
}

@test "a job's stored options of version 1 are read" {
    start_job --mesh-resources=disk=1G
    smesh lease release "$(smesh lease acquire --bundles=disk=1G)"
    cp "$SOURCE_DIR/tests/samples/options-1.json" "$(record_file options.json)"
    kill_controller
    equal "$(free_of seat)" 4
}

@test "the stored pool stays small, and is right after a torn write or the loss of its file" {
    start_job --mesh-resources=seat=9999
    kept=$(smesh lease acquire --bundles=cpu=1 --ttl=1h)
    log=$(record_file pool.jsonl)
    for _ in 1 2 3 4; do # 90 kB each
        smesh lease release "$(smesh lease acquire --bundles=9999:seat=1)"
    done
    await_record
    (($(stat -c %s "$log") < 200000))
    smesh lease renew "$kept" --ttl=2h
    await_record
    printf '{"leases":[{"id' >>"$log"
    rm -r "$(local_record)"
    kill_controller
    second=$(smesh lease acquire --bundles=cpu=1 --ttl=1h)
    kill_controller
    states_are "granted granted"
    smesh lease renew "$second" --ttl=3h
    await_record
    rm "$log"
    smesh lease renew "$second" --ttl=5h
    wait_for test -e "$log"
    rm -r "$(local_record)"
    kill_controller
    equal "$(smesh lease list --json | jq -c '[.leases[] | .id, .ttl / 3600]')" \
        "[\"$kept\",2,\"$second\",5]"
}

@test "a reply waits for its write, but not for ever" {
    start_job
    lease=$(smesh lease acquire --bundles=cpu=1)
    log=$(record_file pool.jsonl)
    rm "$log"
    mkfifo "$log"
    began=$(date +%s%3N)
    smesh lease renew "$lease" --ttl=1h
    (($(date +%s%3N) - began >= 900))
    equal "$(jq -r '.leases[0].id' "$log")" "$lease"
}

# Makes writes to the pool's log in the state directory fail, and the log unreadable.
break_record() {
    smesh lease release "$(smesh lease acquire --bundles=cpu=1)"
    log=$(record_file pool.jsonl)
    rm "$log"
    mkdir "$log"
}

@test "a lease that is only in the local record survives the controller" {
    start_job --mesh-resources=seat=1
    break_record
    lease=$(smesh lease acquire --bundles=3:gpu=1 --ttl=1h)
    rm "$(record_file options.json)"
    kill_controller
    run -1 smesh lease acquire --bundles=gpu=1 --timeout=0s
    contains "$output" "gpu is short"
    equal "$(free_of seat)" 2
    smesh lease renew "$lease"
}

@test "a local record that is removed is made again" {
    start_job
    break_record
    rm -r "$(local_record)"
    lease=$(smesh lease acquire --bundles=gpu=1 --ttl=1h)
    kill_controller
    smesh lease renew "$lease"
}

@test "a lease that can be stored nowhere is refused" {
    start_job
    break_record
    dir=$(local_record)
    rm -r "$dir"
    touch "$dir"
    run -1 smesh lease acquire --bundles=gpu=1 --ttl=1h
    contains "$output" "can store its leases neither in the state folder nor in /dev/shm"
    rm "$dir"
    wait_for smesh lease acquire --bundles=3:gpu=1 --timeout=0s
}

@test "with both records lost, nothing is granted while a step runs on a lease" {
    start_job
    break_record
    srun --overlap -N1 -n1 sleep 600 3>&- &
    srun --mesh-bundles=gpu=1 sh -c 'touch up; until [ -e go ]; do sleep 0.1; done; touch over' 3>&- &
    wait_for test -e up
    rm -r "$(local_record)"
    kill_controller
    run -1 smesh lease acquire --bundles=gpu=1 --timeout=0s
    contains "$output" "runs on a lease whose record was lost"
    equal "$(free_of gpu)" 0
    touch go
    srun --mesh-bundles=3:gpu=1 test -e over
}

@test "a step whose lease is lost before it starts never shares its GPUs" {
    start_job
    break_record
    # The launcher's next call after the grant goes to slurmctld.
    kill -STOP "$(slurmctld_pid)"
    srun --mesh-bundles=3:gpu=1 touch ran 2>err 3>&- &
    launcher=$!
    wait_for states_are granted || ! kill -CONT "$(slurmctld_pid)"
    kill -STOP $launcher
    kill -CONT "$(slurmctld_pid)"
    rm -r "$(local_record)"
    kill_controller
    smesh lease acquire --bundles=3:gpu=1 --ttl=1h
    kill -CONT $launcher
    wait $launcher || true
    [[ ! -e ran ]]
    contains "$(<err)" "lease was lost before its ranks started"
}

@test "a local record that another user has replaced is not written" {
    need_root
    start_job
    smesh lease acquire --bundles=cpu=1 --ttl=1h
    dir=$(local_record)
    rm -r "$dir"
    touch precious
    install -d -o nobody "$dir"
    ln -s "$PWD/precious" "$dir/pool.jsonl"
    smesh lease acquire --bundles=cpu=1 --ttl=1h
    rm -r "$dir"
    equal "$(<precious)" ""
}

@test "a node that the user takes from the job leaves the pool, and its leases end" {
    start_job
    lease=$(smesh lease acquire --bundles=2:cpu=4 --ttl=1h)
    scontrol update jobid="$JOB" nodelist=n1
    wait_for states_are ""
    run -1 smesh lease renew "$lease"
    contains "$output" "the job no longer has n2"
    kill_controller
    equal "$(smesh offers --noheader --parsable2)" "n1|4|1000M|2"
}

@test "a user who is not root has a pool too, and no other user can use it" {
    need_root
    job=$(as_user nobody sbatch --parsable --mesh-resources=seat=1 \
        --wrap 'smesh lease acquire --bundles=seat=1 >lease; sleep 600')
    wait_for test -s lease
    run -1 as_user daemon smesh lease release --job="$job" "$(<lease)"
    contains "$output" "belongs to another user"
    as_user nobody smesh lease renew --job="$job" "$(<lease)"
}

@test "salloc's resources are there for its first command, and a step cannot change them" {
    run -0 salloc -Q -N2 --mesh-resources=seat=3 smesh lease acquire --bundles=2:seat=3
    run -1 salloc -Q srun --mesh-resources=seat=3 true
    contains "$output" "--mesh-resources belongs to the job"
    run -1 sbatch --mesh-resources=seat=-3 --wrap true
    contains "$output" "seat=-3 is negative"
}

@test "bad input to the lease commands gets a one-line error" {
    run -2 smesh lease acquire --bundles=cpu=1
    equal "${#lines[@]}" 1
    run -2 smesh lease list --job=x
    run -1 smesh lease list --job=999999
    start_job
    run -2 smesh lease acquire --bundles=cpu=1 --ttl=5
    contains "$output" "--ttl=5 has no unit"
    run -1 smesh lease renew $'no\e[2Jsuch'
    contains "$output" "has no lease nosuch"
    run -1 smesh lease renew
    contains "$output" "--mesh-ttl"
}
