#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# What smesh reshard does to the output directory: repeats, files in the way, and crashes.
load helpers
load reshard
load reshard-crashes

setup_file() {
    need jq
    cluster_start --nodes 1
}

# untouched TEXT FLAG...: the run is refused, and out/ is as it was.
untouched() {
    local before
    before=$(ls -Ali --full-time out)
    run -2 smesh reshard "${@:2}"
    contains "$output" "$1"
    equal "$(ls -Ali --full-time out)" "$before"
}

has_attributes() {
    touch probe
    "$PYTHON" -c 'import os; os.setxattr("probe", "user.probe", b"")'
}

@test "a repeat keeps the shards that match, and writes one that is gone" {
    shards make in 2 40 2000
    for format in tar tgz zip; do
        command=(smesh reshard --input='in/*' --output="$format/{0..9}.$format" --shard-size=32K)
        "${command[@]}"
        cp -r "$format" good
        cp --remove-destination "good/2.$format" "$format" # has no seal
        inodes=$(stat -c '%i %y' "$format"/[02].*)
        rm "$format/1.$format"
        run -0 "${command[@]}"
        equal "${#lines[@]}" 1
        equal "$(stat -c '%i %y' "$format"/[02].*)" "$inodes"
        diff -r --exclude='*.json' good "$format"
        rm -r good
    done
}

@test "a file that reshard did not write is never overwritten, and nothing else is written" {
    shards make in 2 40 2000
    mkdir out
    for format in tar tgz; do
        command=('--input=in/*' "--output=out/s-{0..9}.$format" --shard-size=64K)
        echo precious >out/s-1.$format
        untouched "out/s-1.$format would be overwritten, and nothing shows" "${command[@]}"
        ln -sf nowhere out/s-1.$format
        untouched "is no regular file" "${command[@]}"
        rm out/s-1.$format
        smesh reshard "${command[@]}"
        echo more >>out/s-1.$format
        untouched "has changed since reshard wrote it" "${command[@]}"
        untouched "has changed since reshard wrote it" "${command[@]:0:2}"
        rm out/*
    done
}

@test "a file that would be read as one of the shards is refused, and others are left alone" {
    archive in.tar a.x=1
    mkdir out
    command=(--input=in.tar '--output=out/s-{0..9}.tar')
    for name in s-7.tar s-00.tar; do
        cp in.tar out/$name
        untouched "out/$name would be read as one of the shards" "${command[@]}"
        untouched "out/$name would be read as one of the shards" "${command[@]}" --dry-run
        untouched "the input out/$name would be read as part" "${command[@]}" --input=out/$name
        rm out/$name
    done
    touch out/{s-val-0.tar,s-0.tar.idx}
    mkdir out/.s.work.mine
    smesh reshard "${command[@]}"
    equal "$(find out -mindepth 1 | wc -l)" 5
}

@test "a run with fewer shards removes the rest of its earlier set, by a manifest of format 1" {
    shards make in 2 10 100
    jq .spec "$SOURCE_DIR/tests/samples/reshard-v1.manifest.json" >spec
    for format in cat 'jq .'; do
        smesh reshard --spec=spec --output='made/shard-{0..9}.tar'
        cp -r made out # without seals
        $format <"$SOURCE_DIR/tests/samples/reshard-v1.manifest.json" >out/shard.manifest.json
        run -0 smesh reshard --spec=spec --shard-size=1M
        contains "$output" "of the shards of an earlier run, replacing 1 and removing 2"
        equal "$(ls -A out)" $'shard-0.tar\nshard.manifest.json'
        same_files in out
        rm -r out
    done
}

@test "shards that a key map no longer names are removed" {
    archive in.tar a.x=1 b.x=2
    printf 'a cats\nb dogs\n' >map
    smesh reshard --input=in.tar --output=out/rest.tar --key-map=map
    printf 'a cats\nb birds-{0..9}\n' >map
    touch out/birds-5.tar
    untouched "out/birds-5.tar would be read" --input=in.tar --output=out/rest.tar --key-map=map
    rm out/birds-5.tar
    smesh reshard --input=in.tar --output=out/rest.tar --key-map=map
    equal "$(ls -A out)" $'birds-0.tar\ncats.tar\nrest.manifest.json'
}

@test "without a manifest, extended attributes show which shards belong to this output" {
    has_attributes || skip "this file system has no extended attributes"
    shards make in 2 40 2000
    smesh reshard --input='in/*' --output='out/{0..9}.tgz' --shard-size=32K
    rm out/*.json
    untouched "nothing shows that reshard wrote it" --input='in/*' --output='out/{1..9}.tgz'
    cp -a out/0.tgz out/99.tgz
    untouched "out/99.tgz would be read" --input='in/*' --output='out/{0..9}.tgz'
    rm out/99.tgz
    smesh reshard --input='in/*' --output='out/{0..9}.tgz'
    equal "$(ls -A out)" $'0.tgz\nreshard.manifest.json'
    same_files in out
}

@test "an empty input replaces no set" {
    archive in.tar a.x=1
    archive empty.tar
    smesh reshard --input=in.tar --output=out/a.tar
    untouched "the input holds no files to replace out/a.tar with" --input=empty.tar --output=out/a.tar
}

# while_stopped COMMAND FLAG...: runs COMMAND while a reshard is stopped at the sync of its shard.
while_stopped() {
    strace -Dfqq -o calls -e trace=fsync -e inject=fsync:signal=STOP:when=1 \
        smesh reshard --threads=1 "${@:2}" 3>&- &
    local pid=$!
    wait_for grep -q 'stopped by SIGSTOP' calls
    eval "$1"
    kill -CONT $pid
    rm calls
    wait $pid
}

@test "a file that appears or changes during the run is not overwritten, and changed input is noticed" {
    need strace
    archive in.tar a.x=1 b.x=2
    run -2 while_stopped 'echo precious >out/a.tar' --input=in.tar --output=out/a.tar
    contains "$output" "out/a.tar has appeared during the run"
    equal "$(<out/a.tar)" precious
    smesh reshard --input=in.tar --output=b.tar
    run -2 while_stopped 'echo precious >b.tar' --input=in.tar --output=b.tar --descending
    contains "$output" "b.tar has changed during the run"
    equal "$(<b.tar)" precious
    run -2 while_stopped 'echo >>in.tar' --input=in.tar --output=c.tar
    contains "$output" "in.tar has changed during the run"
    [[ ! -e c.manifest.json ]]
}

@test "a file system that cannot rename without replacing works too" {
    need strace
    archive in.tar a.x=1
    strace -fqq -o /dev/null -e trace=renameat2 -e inject=renameat2:error=EINVAL:when=1+2 \
        smesh reshard --input=in.tar --output=out/a.tar --sync
    equal "$(names out/a.tar)" a.x
}

@test "a manifest is replaced only by a run for the same shards" {
    archive in.tar a.x=1
    echo 'a cats' >map
    smesh reshard --input=in.tar --output='out/s-{0..9}.tar'
    before=$(md5sum out/*)
    for other in 's-{0..9}.tgz' 's-{10..19}.tar' s.tar; do
        run -2 smesh reshard --input=in.tar --output="out/$other"
        contains "$output" "out/s.manifest.json is the manifest of other shards, out/s-{0..9}.tar"
    done
    run -2 smesh reshard --input=in.tar --output='out/s-{0..9}.tar' --key-map=map
    contains "$output" "is the manifest of a run with no key map"
    equal "$(md5sum out/*)" "$before"
    smesh reshard --input=in.tar --output="$PWD/out/s-{0..99}.tar"
}

@test "a later version of a manifest or a spec is refused, and so is a file that is no manifest" {
    archive in.tar a.x=1
    command=(smesh reshard --input=in.tar --output='shard-{0..9}.tar')
    echo '{"version": 2, "new": 1}' >shard.manifest.json
    run -2 "${command[@]}"
    contains "$output" "is of version 2, and this release writes version 1"
    echo '{"mine": true}' >shard.manifest.json
    run -2 "${command[@]}"
    contains "$output" "shard.manifest.json exists, and is no manifest"
    : >shard.manifest.json
    "${command[@]}"
    jq '.spec.new = 1 | .new = 1' "$SOURCE_DIR/tests/samples/reshard-v1.manifest.json" \
        >shard.manifest.json
    "${command[@]}"
    echo '{"new": 1, "version": 2}' >spec
    refused "spec: this release reads only version 1" --spec=spec
}

@test "a URL, a pipe or an unexpanded ~ is not taken for the name of a folder" {
    archive in.tar a.x=1
    for url in s3://bucket/a.tar 'pipe:cat a.tar'; do
        refused "is a URL or a pipe" --input=in.tar --output="$url"
        refused "is a URL or a pipe" --input=in.tar --input="$url" --output=out/a.tar --missing=warn
    done
    refused "the shell has not expanded" --input=in.tar --output=~/a.tar --dry-run
    smesh reshard --input=in.tar --output=./s3://a.tar
    equal "$(names ./s3:/a.tar)" a.x
}

@test "output that would overwrite input is refused, under any name" {
    shards make in 3 5 100
    before=$(md5sum in/*)
    ln -s in link
    refused "the output link/in-000.tar would overwrite input" \
        --input='in/*' --output='link/in-{000..999}.tar'
    refused "the output in/in-002.tar would overwrite input" \
        --input=in/in-002.tar --output='in/in-{000..999}.tar' --shard-size=1B
    equal "$(md5sum in/*)" "$before"
}

@test "a full disk leaves whole shards only, and the next run resumes from them" {
    need_root
    unshare --mount true || skip "cannot mount here"
    shards make in 2 100 4000
    mkdir out
    run -0 unshare --mount bash -c '
        reshard() {
            smesh reshard --input="in/*" --output="out/{00..99}.tar" --shard-size=100K --threads=2
        }
        mount -t tmpfs -o size=600K tmpfs out
        reshard; echo "status $?"; cp -r out full
        mount -o remount,size=9M out
        reshard; cp -r out whole'
    contains "$output" "No space left on device; make room and run again"
    contains "$output" "status 1"
    contains "$output" "already there"
    equal "$(diff -r full whole | grep -v '^Only in whole')" ""
    same_files in whole
}

@test "a second run is refused while one writes, and what a killed one left is removed" {
    archive in.tar a.x=1
    mkdir -p out/.a.work.0123.0
    touch out/.a.work.0123.0/lock
    run -1 flock out/.a.work.0123.0/lock smesh reshard --input=in.tar --output=out/a.tar
    contains "$output" "another reshard is writing this output"
    smesh reshard --input=in.tar --output=out/a.tar
    equal "$(ls -A out)" $'a.manifest.json\na.tar'
}

@test "after any failed call, kill or power cut, a manifest is true and a repeat finishes" {
    need_crashtest "$TEST_DIR/bin"
    for scenario in $CRASH_SCENARIOS; do
        crash_reshard "$scenario" --every=53
    done
}
