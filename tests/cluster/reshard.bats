#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# smesh reshard as a process alone: formats, orders, repeats and bad input.
load helpers
load reshard

setup_file() {
    need bsdtar zip unzip zstd lz4 xxhsum jq
    cluster_start --nodes 1
}

# Files that try what an archive can say about a name.
awkward_files() {
    local long
    long=$(printf 'long-%.0s' {1..30})
    mkdir -p "files/$long/v1.2" files/empty
    echo 1 >"files/$long/v1.2/$long.txt"
    echo 2 >"files/$long/v1.2/$long.seg.png"
    echo 3 >'files/größe 猫.txt'
    echo 4 >"files/$(printf 'e\xcc\x81').txt"
    echo 5 >files/.hidden
    echo 6 >files/no-extension
    : >files/zero.txt
    chmod 751 files/no-extension
    find files -exec touch -d @1500000000 {} +
}

@test "each format is written so that others read it, and is read back" {
    shards make in 3 40 2000
    for format in tar tar.gz tgz tar.zst tar.lz4 zip; do
        smesh reshard --input='in/*' --output="$format/o-{00..99}.$format" --shard-size=64K
        same_files in "$format"
        for shard in "$format"/o-*; do
            if [[ $format == zip ]]; then
                unzip -tq "$shard"
            elif [[ $format == tar.lz4 ]]; then
                tar -I lz4 -tf "$shard"
            else
                tar -tf "$shard"
            fi >/dev/null
        done
        smesh reshard --input="$format/o-*" --output="back-$format/all.tar"
        same_files in "back-$format"
        jq -r '.shards[] | "\(.xxh128)  \(.name)"' "$format/o.manifest.json" |
            (cd "$format" && xxhsum --check --quiet -)
    done
}

@test "names, bytes, modes and times are kept from what GNU tar, bsdtar, zip and Python write" {
    export LC_ALL=C.UTF-8
    awkward_files
    mkdir gnu posix bsd python zip pyzip zstd lz4
    tar -C files --format=gnu --label=volume -cf gnu/a.tar .
    tar -C files --format=posix --pax-option=comment=global -czf posix/a.tar.gz .
    bsdtar -C files -cf bsd/a.tar .
    (cd files && "$PYTHON" -m tarfile -c ../python/a.tar . && zip -qr ../zip/a.zip .)
    (cd files && "$PYTHON" -m zipfile -c ../pyzip/a.zip .)
    tar -C files --zstd -cf zstd/a.tar.zst .
    tar -C files -I lz4 -cf lz4/a.tar.lz4 .
    for source in gnu posix bsd python zip pyzip zstd lz4; do
        for format in tar zip; do
            rm -rf out
            smesh reshard --input="$source/a.*" --output="out/{0..9}.$format" --shard-size=1B
            equal "$(shards list out/?.* | sort)" "$(shards list "$source"/* | grep -v volume | sort)"
            equal "$(jq -c '[.phases.sort.records, .warnings.count]' out/*.json)" '[6,0]'
        done
    done
}

@test "a name that is not UTF-8 is kept too" {
    mkdir in
    echo 1 >"$(printf 'caf\xe9.txt')"
    touch -d @1500000000 caf*
    tar -cf in/a.tar caf*
    smesh reshard --input=in/a.tar --output=zip/a.zip
    smesh reshard --input=zip/a.zip --output=out/a.tar
    same_files in zip
    same_files in out
}

@test "a backslash in a name is no separator, in zip either" {
    mkdir in
    echo 1 | tee 'a\b.txt' 'ü\b.txt'
    ln -s target 'c\d.txt'
    touch -hd @1500000000 ./*.txt
    tar --no-unquote -cf in/a.tar -- *.txt
    zip -qy a.zip -- *.txt
    smesh reshard --input=in/a.tar --output=b.zip
    for zip in a b; do
        smesh reshard --input=$zip.zip --output=$zip/a.tar
        same_files in $zip
    done
}

@test "a record is never split, though its files lie apart or in other shards" {
    archive a.tar x.jpg=1 y.jpg=2 x.seg.png=3 ./y.cls=4
    archive b.tar y.json=5 x.json=6
    smesh reshard --input='{a,b}.tar' --output='out/{0..9}.tar' --shard-size=1B
    equal "$(names out/0.tar)" "x.jpg x.seg.png x.json"
    equal "$(names out/1.tar)" "y.jpg ./y.cls y.json"
}

@test "hard links become files, symbolic links and holes stay, and pipes are left out" {
    echo 7 >a.cls
    ln a.cls b.cls
    ln -s a.cls c.txt
    truncate -s 1M d.bin
    mkfifo e.pipe
    tar --sparse -cf in.tar a.cls b.cls c.txt d.bin e.pipe
    run -0 smesh reshard --input=in.tar --output='out/{0..9}.tar' --shard-size=1B --key=.cls:int \
        --missing=ignore
    contains "$output" "e.pipe in in.tar is a device or a pipe"
    equal "$(tar -xOf out/1.tar b.cls)" 7
    contains "$(tar -tvf out/2.tar)" "c.txt -> a.cls"
    tar -xOf out/3.tar d.bin | cmp - d.bin
    smesh reshard --input=in.tar --output=all.zip
    unzip -p all.zip d.bin | cmp - d.bin
    tar --delete -f in.tar a.cls
    rm -r out
    refused "b.cls in in.tar is a hard link to a.cls" --input=in.tar --output=out/a.tar
}

@test "input comes from templates, globs, list files and repeated flags" {
    shards make in 4 5 10
    printf '\xef\xbb\xbfin/in-000.tar\r\n\r\n# a note\r\n  in/in-00{1..3}.tar \r\n' >list
    smesh reshard --input='in/in-{000..003}.tar' --output=1/a.tar --order=none
    smesh reshard --input='in/*.tar' --output=2/a.tar --order=none
    smesh reshard --input=@list --output=3/a.tar --order=none
    smesh reshard --input=in/in-{000..003}.tar --output=4/a.tar --order=none
    equal "$(shards records 1/a.tar)" "$(shards records in/*)"
    for other in 2 3 4; do cmp 1/a.tar $other/a.tar; done
}

@test "orders: name, md5 and shuffle, and each descending" {
    shards make in 3 20 10
    order_of() {
        rm -rf out
        smesh reshard --input='in/*' --output='out/o-{00..99}.tar' --shard-size=20K "$@" >/dev/null
        shards records out/o-*
    }
    sorted=$(shards records in/* | sort)
    equal "$(order_of)" "$sorted"
    equal "$(order_of --order=md5)" "$(for record in $sorted; do
        echo "$(printf %s "$record" | md5sum) $record"
    done | sort | awk '{ print $3 }')"
    equal "$(order_of --order=shuffle --seed=1 | sort)" "$sorted"
    [[ $(order_of --order=shuffle --seed=1) != "$sorted" ]]
    [[ $(order_of --order=shuffle --seed=1) != "$(order_of --order=shuffle --seed=2)" ]]
    for order in name none md5 shuffle; do
        equal "$(order_of --order=$order --descending)" "$(order_of --order=$order | tac)"
    done
}

@test "content orders by an int, a float or a string, and ties by name" {
    archive in.tar a.k=10 b.k=$' 9\r\n' c.k=-11 d.k=9
    smesh reshard --input=in.tar --output=int.tar --order=content --key=.k:int
    smesh reshard --input=in.tar --output=string.tar --key=k:string
    equal "$(names int.tar)" "c.k b.k d.k a.k"
    equal "$(names string.tar)" "c.k a.k b.k d.k"
    archive in.tar a.k=1e3 b.k=-0.5 c.k=2 d.k=-inf e.x=none
    smesh reshard --input=in.tar --output=float.tar --key=.k:float --descending --missing=ignore
    equal "$(names float.tar)" "a.k c.k b.k d.k e.x"
}

@test "a key that is not a number is named" {
    archive in.tar a.k=1 b.k=1.5 c.k=nan
    refused "b.k in in.tar is no key: '1.5' is not a whole number" \
        --input=in.tar --output=out/a.tar --key=.k:int
    refused "'nan' is not a number" --input=in.tar --output=out/a.tar --key=.k:float
}

@test "a key map sends records to named shards, however it was saved" {
    archive in.tar a.x=1 b.x=2 c.x=3 d.x=4 e.x=5
    printf 'a\tcats-{0..9}.tar\nc\tcats-{0..9}.tar\nb\tdogs\nd\tdogs\n' >plain
    printf '\xef\xbb\xbf\r\n"a","cats-{0..9}.tar"\r\n\r\nc; cats-{0..9}.tar\r\nb dogs\r\nd,dogs' >saved
    refused "the record e in in.tar is not in the key map" \
        --input=in.tar --output=out/rest.tar --key-map=plain
    for map in plain saved; do
        smesh reshard --input=in.tar --output=out-$map/rest.tar --key-map=$map --shard-size=1B \
            --missing=warn
        equal "$(names out-$map/{cats-0,cats-1,dogs,rest}.tar)" "a.x c.x b.x d.x e.x"
    done
    echo 'a rest.tar' >clash
    refused "two shards would be named rest.tar" \
        --input=in.tar --output=out/rest.tar --key-map=clash --missing=ignore
}

@test "shards are as large as they may be, and compressed ones come near that on disk" {
    shards make in 2 300 4000
    smesh reshard --input='in/*' --output='tar/o-{00..99}.tar' --shard-size=256K
    jq -e '.shards[:-1] | all(.bytes <= 262144 and .bytes > 262144 - 5632)' tar/o.manifest.json
    for format in tgz tar.zst zip; do
        smesh reshard --input='in/*' --output="$format/o-{00..99}.$format" --shard-size=256K
        jq -e '.shards[:-1] | length > 2 and all(.bytes / 262144 | . > 0.9 and . < 1.1)' \
            "$format/o.manifest.json"
    done
}

@test "an index past --memory spills, and neither that nor threads nor few files change a byte" {
    need /usr/bin/time
    "$PYTHON" "$SOURCE_DIR/tests/bench/programs/reshard_data.py" make in 200 2
    command=(smesh reshard --input='in/*' --order=shuffle --shard-size=32M)
    /usr/bin/time -o peak -f %M "${command[@]}" --output='small/{0..9}.tar' --memory=32M
    (ulimit -n 44 && "${command[@]}" --output='large/{0..9}.tar' --threads=3)
    (($(<peak) < 32 * 1024))
    jq -e '.phases.extract.index_runs > 1' small/reshard.manifest.json
    diff -r --exclude='*.json' small large
}

@test "a share of memory is a share of what Slurm gave this rank" {
    archive in.tar a.x=1
    SLURM_MEM_PER_NODE=200 SLURM_GTIDS=0,1 refused "--memory leaves a rank 25M" \
        --input=in.tar --output=out/a.tar --memory=25%
}

@test "a dry run lists the shards and leaves nothing" {
    shards make in 2 10 100
    run -0 smesh reshard --input='in/*' --output='new/out/{0..9}.tar' --shard-size=32K --dry-run
    contains "$output" "15      31K  new/out/0.tar"
    contains "$output" "20 records from 2 shards would go into 2 shards; nothing was written"
    equal "$(ls -A)" in
}

@test "a spec gives the settings, flags win, and the manifest's spec repeats the run" {
    shards make in 2 10 100
    printf '\xef\xbb\xbf\r\n{"input": ["in/*"], "output": "out/o-{0..9}.tar",\r\n\r\n%s}\r\n' \
        '"shard_size": "16K", "order": "shuffle", "seed": 1, "description": "für \"x\""' >spec
    smesh reshard --spec=spec --seed=7 --json >printed
    equal "$(jq -c '[.version, .spec.seed, .spec.description]' printed)" '[1,"7","für \"x\""]'
    jq .spec out/o.manifest.json >again
    run -0 smesh reshard --spec=again
    contains "$output" "3 already there"
}

@test "the sample manifest's spec still gives its checksums" {
    sample=$SOURCE_DIR/tests/samples/reshard-v1.manifest.json
    shards make in 2 10 100
    jq .spec "$sample" >spec
    equal "$(smesh reshard --spec=spec --json | jq -c '.shards, keys')" \
        "$(jq -c '.shards, keys' "$sample")"
}

@test "duplicates abort, or the first is kept with or without a warning" {
    archive a.tar x.txt=first
    archive b.tar x.txt=second y.txt=other
    refused "x.txt is in a.tar and again in b.tar" --input='{a,b}.tar' --output=out/o.tar
    run -0 smesh reshard --input='{a,b}.tar' --output=out/o.tar --duplicates=ignore
    lacks "$output" warning
    run -0 smesh reshard --input='{a,b}.tar' --output=out/o.tar --duplicates=warn
    contains "$output" "warning: x.txt is in a.tar and again in b.tar"
    equal "$(tar -xOf out/o.tar)" firstother
}

@test "missing shards abort, or warn within bounds" {
    archive 0.tar x.txt=1
    refused "the input shard 1.tar does not exist" --input='{0..99}.tar' --output=out/o.tar
    run -0 smesh reshard --input='{0..99}.tar' --output=out/o.tar --missing=warn
    equal "${#lines[@]}" 11
    equal "$(jq -c '.warnings | [.count, (.first | length)]' out/o.manifest.json)" '[99,32]'
}

@test "a repeat keeps the shards that match, and warns before it replaces one" {
    shards make in 2 40 2000
    before=$(md5sum in/*)
    for format in tar tgz zip; do
        command=(smesh reshard --input='in/*' --output="$format/{0..9}.$format" --shard-size=32K)
        "${command[@]}"
        cp -r "$format" good
        cp --remove-destination "good/2.$format" "$format" # has no seal
        inodes=$(stat -c '%i %y' "$format"/[02].*)
        printf X | dd of="$format/1.$format" bs=1 seek=5000 conv=notrunc
        run -0 "${command[@]}"
        contains "${lines[0]}" "warning: replacing $format/1.$format, whose checksum differs"
        equal "${#lines[@]}" 2
        equal "$(stat -c '%i %y' "$format"/[02].*)" "$inodes"
        diff -r --exclude='*.json' good "$format"
        rm -r good
    done
    equal "$(md5sum in/*)" "$before"
}

@test "a sealed shard of other settings is replaced, and one that is left over is pointed out" {
    shards make in 2 40 2000
    smesh reshard --input='in/*' --output='out/{0..9}.tgz' --shard-size=32K
    run -0 smesh reshard --input='in/*' --output='out/{0..9}.tgz'
    contains "$output" "replacing out/0.tgz"
    contains "$output" "out/1.tgz is left from another run"
    equal "$(shards records out/0.tgz | wc -l)" 80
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

@test "an input that has the output's next name is not called a leftover" {
    archive s-1.tar a.txt=1
    run -0 smesh reshard --input=s-1.tar --output='s-{0..9}.tar'
    lacks "$output" warning
    equal "$(names s-0.tar s-1.tar)" "a.txt a.txt"
}

@test "a zip of no files is not called truncated" {
    archive a.tar a.txt=1
    "$PYTHON" -c 'import zipfile; zipfile.ZipFile("none.zip", "w").close()'
    run -0 smesh reshard --input=none.zip --input=a.tar --output=out/a.tar
    equal "$(names out/a.tar)" a.txt
}

@test "damage right after a pax header is named with the offset" {
    touch a b
    tar --format=pax -cf whole.tar a b
    for size in 1024 2560; do
        head -c $size whole.tar >cut.tar
        refused "cut.tar is truncated at byte $size" --input=cut.tar --output=out/a.tar
    done
    dd if=/dev/zero of=whole.tar bs=512 seek=5 count=1 conv=notrunc status=none
    refused "whole.tar is corrupt at byte 1536" --input=whole.tar --output=out/a.tar
}

@test "a truncated shard is named with the offset, wherever it was cut" {
    shards make in 1 20 2000
    for size in 0 100 1000 3584 3700; do
        head -c $size in/in-000.tar >cut.tar
        refused "cut.tar is truncated at byte $size" --input=cut.tar --output=out/a.tar
    done
    for format in tgz tar.zst tar.lz4 zip; do
        smesh reshard --input='in/*' --output=$format/whole.$format
        for size in 9000 $(($(stat -c %s $format/whole.$format) - 3)); do
            head -c "$size" $format/whole.$format >cut.$format
            refused "cut.$format is truncated at byte $size" --input=cut.$format --output=out/a.tar
        done
    done
}

@test "a corrupt shard is named with the offset" {
    shards make in 1 20 2000
    spoil() {
        cp "$1" "$2"
        dd of="$2" bs=1 seek="$3" conv=notrunc status=none
    }
    printf X | spoil in/in-000.tar bad.tar 3590
    refused "bad.tar is corrupt at byte 3584" --input=bad.tar --output=out/a.tar
    gzip -k bad.tar
    refused "bad.tar.gz (unpacked) is corrupt at byte 3584" --input=bad.tar.gz --output=out/a.tar
    head -c 512 /dev/zero | spoil in/in-000.tar bad.tar 3584
    refused "bad.tar is corrupt at byte 3584" --input=bad.tar --output=out/a.tar
    seq 1000 >text.tar
    refused "text.tar is corrupt at byte 0, or is not tar" --input=text.tar --output=out/a.tar
    for format in tgz tar.zst tar.lz4 zip; do
        smesh reshard --input='in/*' --output=$format/whole.$format
        seq 100 | spoil $format/whole.$format bad.$format 9000
        refused "bad.$format is corrupt at or before byte" --input=bad.$format --output=out/a.tar
    done
    printf XXXX | spoil tar.zst/whole.tar.zst sum.zst $(($(stat -c %s tar.zst/whole.tar.zst) - 4))
    refused "match checksum" --input=sum.zst --output=out/a.tar
    printf XXXX | spoil tgz/whole.tgz crc.tgz $(($(stat -c %s tgz/whole.tgz) - 8))
    refused "incorrect data check" --input=crc.tgz --output=out/a.tar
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

@test "a template with too few names says how many are needed" {
    shards make in 1 12 100
    refused "{0..9}.tar has too few names: 10, for 12 shards" \
        --input='in/*' --output='out/{0..9}.tar' --shard-size=1B
}

@test "a full disk leaves whole shards only, and the next run goes on from them" {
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

@test "with --sync, data is on the disk before its name, and shards before the manifest" {
    need strace
    archive in.tar a.x=1
    strace -o calls -e trace=fsync,fdatasync,/^rename \
        smesh reshard --input=in.tar --output=out/a.tar --threads=1 --sync
    equal "$(grep -Eo '^(f[a-z]*sync|rename)' calls | xargs)" \
        "fdatasync rename fdatasync fsync rename fsync"
}

@test "names are data, and nothing is unpacked by them" {
    mkdir -p deep/er
    cd deep/er
    archive in.tgz ../escaped.txt=1 "$TEST_DIR/absolute.txt=2" $'\e[31mred\n.txt=3' \
        $'\e[31mred\n.txt=4'
    run -0 smesh reshard --input=in.tgz --output=out.tar --duplicates=warn
    lacks "$output" $'\e'
    equal "$(find "$TEST_DIR" -name '*.txt')" ""
    contains "$(shards list out.tar)" "'../escaped.txt'"
}

@test "a small archive that expands without end meets the limit" {
    truncate -s 1T huge.bin
    tar --sparse -cf sparse.tar huge.bin
    refused "sparse.tar has 10K and expands past the limit of 257M" \
        --input=sparse.tar --output=out/a.zip
    head -c 100M /dev/zero | zstd -1 >part.zst
    for _ in {1..50}; do cat part.zst; done >bomb.tar.zst
    refused "raise --max-expansion" --input=bomb.tar.zst --output=out/a.tar
}

@test "wrong settings are refused with the cure" {
    archive in.tar a.x=1
    good=(--input=in.tar --output=out/a.tar)
    refused "needs --input and --output" --input=in.tar
    refused "end it in .tar, .tar.gz" --input=in.tar --output=out/a.rar
    refused "put its template in 'quotes'" --input=in.tar --output=out/{0..9}.tar
    refused "malformed braces" --input='in{0..x}.tar' --output=out/a.tar
    refused "write a range like" --input=in.tar --output=out/%06d.tar
    refused "/the-end.tar does not exist" --input="$(seq -s/ 99)/the-end.tar" --output=out/a.tar
    refused "names several folders" --input=in.tar --output='{a,b}/a.tar'
    refused ". is a folder" --input=. --output=out/a.tar
    refused "write name, none, shuffle, md5 or content" "${good[@]}" --order=random
    refused "needs a key" "${good[@]}" --order=content
    refused "write --order=shuffle" "${good[@]}" --seed=3
    refused "for bytes, write 268435456B" "${good[@]}" --shard-size=268435456
    refused "is not a share" "${good[@]}" --memory=120%
    echo '{"oder": "name"}' >spec
    refused 'spec: there is no setting "oder"' "${good[@]}" --spec=spec
    printf '{\n"order": name}' >spec
    refused 'spec: line 2 is not JSON' "${good[@]}" --spec=spec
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

@test "a terminal shows a bar, and a signal ends the run and removes its work files" {
    need script
    slow_input
    script -qec "echo \$\$ >pid; exec smesh reshard --input='slow/*' --output=out/a.tgz \
        --shard-size=1T" --flush screen </dev/null >/dev/null &
    wait_for grep -E 'create +\[#* *\] +[0-9]+%' screen
    kill "$(<pid)"
    status=0
    wait $! || status=$?
    equal "$status" 143
    equal "$(ls -A out)" ""
}
