#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# smesh reshard on several ranks.
load helpers
load reshard

setup_file() {
    need jq
    cluster_start --nodes 2
}

SLOW=(smesh reshard '--input=slow/*' '--output=out/{0..9}.tgz' --shard-size=8M)

status_shows() {
    smesh status "$(squeue --noheader --format=%i)" --long | grep -E "$1"
}

@test "any number of ranks and threads writes the same bytes, and one manifest" {
    shards make in 5 60 2000
    gzip in/in-001.tar
    for format in tar tar.gz zip; do
        flags=('--input=in/*' --order=shuffle --seed=3 --shard-size=64K)
        smesh reshard "${flags[@]}" --output="alone/{00..99}.$format" --threads=1
        for ranks in 2 7; do
            run -0 srun --mesh -N2 -n$ranks smesh reshard "${flags[@]}" --threads=3 \
                --output="mesh/{00..99}.$format"
            equal "${#lines[@]}" 1
            diff -r --exclude='*.json' alone mesh
            equal "$(jq -c .shards mesh/*.json)" "$(jq -c .shards alone/*.json)"
            equal "$(jq -c '[.ranks, .phases.extract.files]' mesh/*.json)" "[$ranks,600]"
            rm -r mesh
        done
        rm -r alone
    done
}

@test "the warnings of all ranks are in the manifest" {
    mkfifo {1..4}.pipe
    tar -cf a.tar 1.pipe 2.pipe
    tar -cf b.tar 3.pipe 4.pipe
    srun --mesh -N2 smesh reshard --input='?.tar' --output='out/{0..9}.tar'
    equal "$(jq -c '.warnings.first | map(select(contains("a pipe"))) | length' out/*.json)" 4
}

@test "several ranks replace a set, and all fail if one finds a changed shard" {
    shards make in 2 40 2000
    command=(srun --mesh -N2 -n3 smesh reshard '--input=in/*' '--output=out/{0..9}.tar')
    "${command[@]}" --shard-size=40K
    "${command[@]}" --shard-size=100K
    jq -e '.phases.create | .replaced == 3 and .removed == 5' out/*.json
    same_files in out
    echo >>out/2.tar
    before=$(md5sum out/*)
    run -2 "${command[@]}" --descending
    equal "$(grep -c 'out/2.tar.* has changed since' <<<"$output")" 1
    equal "$(md5sum out/*)" "$before"
}

@test "no rank ends before the set is committed, so a command that follows reads the new one" {
    need strace
    archive in.tar a.x=1 b.x=2
    smesh reshard --input=in.tar --output=out/a.tar
    # shellcheck disable=SC2016
    srun --mesh -N2 bash -c 'strace -fqq -o /dev/null -e trace=/^rename \
        -e inject=/^rename:delay_enter=100ms "$@" && cp out/a.tar "seen-$MESH_RANK.tar"' - \
        smesh reshard --input=in.tar --output=out/a.tar --descending
    equal "$(names seen-{0,1}.tar)" "b.x a.x b.x a.x"
}

@test "several tasks that are not a mesh, or that respawn, are refused once, with advice" {
    archive in.tar a.x=1
    run -2 srun -n3 smesh reshard --input=in.tar --output=out/a.tar
    equal "$(grep -c 'start them with srun --mesh' <<<"$output")" 1
    run -2 srun --mesh-on-failure=respawn -n2 smesh reshard --input=in.tar --output=out/a.tar
    equal "$(grep -c 'use --mesh-on-failure=restart' <<<"$output")" 1
    [[ ! -e out ]]
}

@test "an error in each rank's input is reported once, and all work files go" {
    shards make in 4 20 2000
    truncate -s 5000 in/*
    run -2 srun --mesh -N2 -n4 smesh reshard --input='in/*' --output='out/{0..9}.tar'
    equal "$(grep -c 'is truncated at byte 5000' <<<"$output")" 1
    lacks "$output" "cannot"
    equal "$(ls -A out)" ""
}

@test "wrong settings are reported once, and are not restarted" {
    run -2 srun --mesh-on-failure=restart -N2 -n4 smesh reshard --input=none.tar --output=a.tar
    equal "$(grep -c 'none.tar does not exist' <<<"$output")" 1
    run -2 srun --mesh -N2 -n4 smesh reshard --input=none.tar --output=a.rar
    equal "$(grep -c 'names no format' <<<"$output")" 1
    run -2 srun --mesh-on-failure=restart -N2 -n4 smesh reshard --oder=name
    equal "$(grep -c 'has no option --oder' <<<"$output")" 1
    run -0 srun --mesh -N2 -n4 smesh reshard --help
    equal "$(grep -c '^Usage' <<<"$output")" 1
}

@test "smesh status shows the progress, and scancel leaves no work files" {
    slow_input
    srun --mesh -N2 "${SLOW[@]}" >log 2>&1 3>&- &
    wait_for status_shows 'create [0-9]+%'
    scancel "$(squeue --noheader --format=%i)"
    wait $! || true
    wait_for '! compgen -G "out/.*work*"'
}

# Runs a command in which rank 0 or 1 of the first attempt is killed as it names its second shard.
# shellcheck disable=SC2016
KILLING='if ((MESH_RANK == $0 && MESH_ATTEMPT == 0)); then
    set -- strace -Dfqq -o /dev/null -e trace=/^rename -e inject=/^rename:signal=KILL:when=2 "$@"
fi
exec "$@" --threads=1'

@test "when rank 0 is killed, the others end and remove the work files" {
    need strace
    shards hollow slow 2 4
    run ! srun --mesh -N2 bash -c "$KILLING" 0 smesh reshard --input='slow/*' \
        --output='out/{00..99}.tgz' --shard-size=1B
    contains "$output" SIGKILL
    equal "$(find out -mindepth 1 ! -name '*.tgz')" ""
}

@test "after a rank is killed midway under restart, each record is there once" {
    need strace
    shards make in 4 100 50000
    srun --mesh-on-failure=restart -N2 bash -c "$KILLING" 1 smesh reshard --input='in/*' \
        --output='out/{00..99}.tgz' --shard-size=256K --order=shuffle
    jq -e '.attempt == 1 and .phases.create.kept > 0 and .warnings.count == 0' out/*.json
    same_files in out
    equal "$(names out/*.tgz | wc -w)" 800
    equal "$(find out -mindepth 1 ! -name '*.tgz')" out/reshard.manifest.json
}
