#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# The scheduler plugins beside stock cons_tres. PARTS picks some of: large reclaim mix.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/helpers.bash"
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cluster/scheduler.bash"
need_scheduler

scratch=$(mktemp -d)
trap 'cluster_stop; rm -rf "$scratch"' EXIT
cd "$scratch"

# Prints "median M, worst W" of the numbers on its input, divided by $1.
summarize() {
    sort -n | awk -v unit="$1" '{ all[NR] = $1 / unit }
        END { printf "median %.2f, worst %.2f", all[int((NR + 1) / 2)], all[NR] }'
}

# serve on|off: a slurmctld with 1,000 nodes that are for ever powering up, so that it needs no slurmd.
serve() {
    trap cluster_stop EXIT
    cluster_start --nodes 1 --cpus 1 --scheduler="$1" \
        --conf "NodeName=f[1-1000] NodeAddr=127.0.0.1 CPUs=32 RealMemory=128000 Gres=gpu:4 State=CLOUD" \
        --conf 'PartitionName=main Nodes=f[1-1000] Default=YES' \
        --conf 'PartitionName=real Nodes=n1' --conf SuspendTime=3600 --conf ResumeRate=0 \
        --conf SuspendProgram=/bin/true --conf ResumeProgram=/bin/true --conf ResumeTimeout=3600 \
        --conf SchedulerType=sched/builtin --conf SchedulerParameters=sched_interval=3600
    scontrol update 'NodeName=f[1-1000]' State=POWER_UP
    wait_for "[[ \$(sinfo --noheader --partition=main --format=%D%t) == '1000idle#' ]]"
    compile tests/bench/programs/allocate.c -lslurm
    echo "$SLURM_CONF" >"$1.conf"
    allocate
}

# The microseconds that slurmctld has spent on requests for allocations.
time_spent() {
    SLURM_CONF=$(cat "$1.conf") sdiag | grep -oP 'REQUEST_RESOURCE_ALLOCATION .*total_time:\K\d+'
}

# In milliseconds.
cpu_spent() {
    local conf
    conf=$(cat "$1.conf")
    awk -v tick="$(getconf CLK_TCK)" '{ print ($14 + $15) * 1000 / tick }' \
        "/proc/$(cat "${conf%/etc/*}/run/slurmctld.pid")/stat"
}

compare() {
    awk -v what="$1" -v ours="$2" -v stock="$3" 'BEGIN {
        printf "  %s: %d ms, stock %d ms: %+.1f%%\n", what, ours, stock, 100 * (ours / stock - 1) }'
}

# The two clusters take turns, so that whatever else the machine does slows both alike.
ask_both() {
    echo "$1" >&4 && read -r stock <&5
    echo "${2:-$1}" >&6 && read -r ours <&7
}

ordinary_jobs() {
    local same=0 granted=0 ours_before stock_before tasks i
    ask_both '1 1 1 0'
    ours_before=$(cpu_spent on) stock_before=$(cpu_spent off)
    RANDOM=6
    for ((i = 0; i < 1000; i++)); do
        tasks=$((1 << RANDOM % 5))
        ask_both "$tasks $((1 + RANDOM % 6)) $((500 + RANDOM % 4000)) $((RANDOM % 10 ? 0 : 1 + tasks / 4))"
        [[ $ours != "$stock" ]] || same=$((same + 1))
        [[ $ours == refused ]] || granted=$((granted + 1))
    done
    echo "ordinary jobs: $same of 1000 got the same nodes and CPUs ($granted were granted)"
    compare 'time in those requests' $(($(time_spent on) / 1000)) $(($(time_spent off) / 1000))
    compare 'CPU time of slurmctld' $(($(cpu_spent on) - ours_before)) $(($(cpu_spent off) - stock_before))
}

# bundle_jobs UNIFORM-REQUEST TOTALS HINT
bundle_jobs() {
    local conf log lines ours_before stock_before i
    conf=$(cat on.conf) log=${conf%/etc/*}/log/slurmctld.log
    lines=$(wc -l <"$log") ours_before=$(time_spent on) stock_before=$(time_spent off)
    for ((i = 0; i < 10; i++)); do
        ask_both "$1" "$2 MESH_BUNDLES=$3"
        [[ $ours != refused ]]
    done
    echo "$3 (on $(scontrol show hostnames "${ours%% *}" | wc -l) nodes)"
    echo "  the test, ms: $(tail -n "+$lines" "$log" | grep -oP 'mesh: .* usec=\K\d+' | summarize 1000)"
    echo "  the whole request: $((($(time_spent on) - ours_before) / 10)) us," \
        "stock with a uniform one $((($(time_spent off) - stock_before) / 10)) us"
}

part_large() {
    local ours stock side
    mkfifo {on,off}.{in,out}
    serve off <off.in >off.out &
    serve on <on.in >on.out &
    exec 4>off.in 5<off.out 6>on.in 7<on.out
    ordinary_jobs
    for side in off on; do
        export SLURM_CONF
        SLURM_CONF=$(cat $side.conf)
        scontrol setdebug debug
    done
    bundle_jobs '10 4 2048 10' '16 1 2048 4' 'pack 2:cpu=4:gpu=1+8:cpu=1:gpu=0.25:mem=2G'
    bundle_jobs '8 8 1000 8' '40 1 1000 4' 'strict-spread 4:cpu=8:gpu=1+4:cpu=2'
    bundle_jobs '65 8 1000 0' '264 1 1000 0' 'pack cpu=8+64:cpu=4'
    bundle_jobs '8 8 1000 0' '36 1 1000 0' \
        'strict-spread cpu=1+cpu=2+cpu=3+cpu=4+cpu=5+cpu=6+cpu=7+cpu=8'
    exec 4>&- 5<&- 6>&- 7<&-
    wait
}

# With Slurm's default SchedulerParameters.
part_reclaim() {
    local job began i
    cluster_start --nodes 2 --scheduler=on --conf SchedulerParameters=default_queue_depth=100
    for ((i = 0; i < 5; i++)); do
        job=$(start_batch --mesh-ttl=500ms -n32)
        wait_for "job_comment $job | grep mesh-lease"
        sleep "0.$((i * 2))"
        began=${EPOCHREALTIME/./}
        sbatch --quiet --wait --output=started --wrap 'date +%s%6N'
        echo $(($(cat started) - began))
    done >delays
    echo "from sbatch to a start on reclaimed resources, s: $(summarize 1000000 <delays)" \
        "(stock: at the abandoned job's time limit)"
    cluster_stop
}

# Thirty jobs of 2 s, each a learner and some actors; before every tenth, an allocation that nobody
# uses for 20 s. A job's name is the CPUs and GPUs that it uses.
submit_mix() {
    local cpus gpus actors i
    RANDOM=6
    for ((i = 0; i < 30; i++)); do
        ((i % 10)) || sbatch --mesh-ttl=1s -J 0,0 -t1 -c12 --gpus=2 --wrap 'sleep 20'
        cpus=$((4 + RANDOM % 5)) gpus=$((1 + RANDOM % 2)) actors=$((2 + RANDOM % 4))
        sbatch "--mesh-bundles=cpu=$cpus:gpu=$gpus+$actors:cpu=1" -J "$((cpus + actors)),$gpus" -t1 \
            --wrap 'sleep 2'
    done &>/dev/null
}

# Prints the CPUs and GPUs in use, and those allocated. Fails when no job with work is left.
sample() {
    local jobs
    jobs=$(squeue --noheader --format=%t,%j)
    sinfo --noheader --Node --Format=CPUsState:,GresUsed: | sed -E 's|/.*gpu:| |' |
        awk -v jobs="$jobs" '{ held_cpus += $1; held_gpus += $2 }
            END {
                for (i = split(jobs, all, "\n"); i > 0; i--) {
                    split(all[i], job, ",")
                    left += job[2]
                    if (job[1] == "R") { cpus += job[2]; gpus += job[3] }
                }
                print cpus + 0, gpus + 0, held_cpus, held_gpus
                exit !left
            }'
}

part_mix() {
    local side began
    for side in on off; do
        cluster_start --gpus 4 --scheduler=$side --conf "SchedulerParameters=$EAGER"
        scontrol update PartitionName=main State=DOWN
        submit_mix
        scontrol update PartitionName=main State=UP
        began=${EPOCHREALTIME/./}
        while sample; do sleep 0.25; done >samples
        awk -v side=$side -v took=$((${EPOCHREALTIME/./} - began)) '
            { for (i = 1; i <= 4; i++) sum[i] += $i }
            END {
                printf "a mix, plugins %s: all done in %.1f s; in use %.0f%% of allocated CPUs, %.0f%% of GPUs\n",
                    side, took / 1e6, 100 * sum[1] / sum[3], 100 * sum[2] / sum[4]
            }' samples
        cluster_stop
    done
}

for part in ${PARTS:-large reclaim mix}; do
    "part_$part"
done
