#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# smesh reshard as a process alone: formats, orders and bad input.
load helpers
load reshard

setup_file() {
    need bsdtar zip unzip zstd lz4 xz bzip2 xxhsum jq
    cluster_start --nodes 1
}

# Files whose names test the limits of archive formats.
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
    mkdir gnu posix bsd python zip pyzip zstd lz4 xz bzip2
    tar -C files --format=gnu --label=volume -cf gnu/a.tar .
    tar -C files --format=posix --pax-option=comment=global -czf posix/a.tar.gz .
    bsdtar -C files -cf bsd/a.tar .
    (cd files && "$PYTHON" -m tarfile -c ../python/a.tar . && zip -qr ../zip/a.zip .)
    (cd files && "$PYTHON" -m zipfile -c ../pyzip/a.zip .)
    tar -C files --zstd -cf zstd/a.tar.zst .
    tar -C files -I lz4 -cf lz4/a.tar.lz4 .
    tar -C files -cJf xz/a.tar.xz .
    tar -C files -cjf bzip2/a.tar.bz2 .
    for source in gnu posix bsd python zip pyzip zstd lz4 xz bzip2; do
        for format in tar zip; do
            rm -rf out
            smesh reshard --input="$source/a.*" --output="out/{0..9}.$format" --shard-size=1B
            expected=$(shards list "$source"/* | grep -v volume)
            [[ $source != pyzip ]] || expected=${expected/'e\u0301'/'\xe9'} # accents are composed
            equal "$(shards list out/?.* | sort)" "$(sort <<<"$expected")"
            equal "$(jq -c '[.phases.sort.records, .warnings.count]' out/*.json)" '[6,0]'
        done
    done
}

@test "a name that is not UTF-8 is kept in tar, and refused for zip" {
    mkdir in
    echo 1 >"$(printf 'caf\xe9.txt')"
    touch -d @1500000000 caf*
    tar -cf in/a.tar caf*
    zip -q a.zip caf*
    refused "is not UTF-8, which zip output needs: write tar" --input=in/a.tar --output=out/a.zip
    smesh reshard --input=in/a.tar --output=from-tar/a.tar
    smesh reshard --input=a.zip --output=from-zip/a.tar
    same_files in from-tar
    same_files in from-zip
}

@test "a backslash is a character in tar, and in a zip from Windows a separator" {
    archive in.tar 'a\b.txt=1'
    "$PYTHON" -c 'import zipfile; zipfile.ZipFile("in.zip", "w").writestr("a\\b.txt", "2")'
    smesh reshard --input='in.{tar,zip}' --output=out.tar
    equal "$(tar --quoting-style=literal -tf out.tar)" $'a/b.txt\na\\b.txt'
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

@test "a key that is not a number is reported" {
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

@test "lines of a key map that match nothing are reported by their cause" {
    archive in.tar 007.x=1 used.x=2
    command=(--input=in.tar --output=out/rest.tar --key-map=map)
    printf '7,cats\nused,dogs\n' >map
    refused "line 1 has 7 for 007: its leading zeros differ" "${command[@]}"
    printf 'cats,007\ndogs,used\n' >map
    refused "no line of map names a record of the input" "${command[@]}" --missing=ignore
    printf '0,007,cats\n1,used,dogs\n' >map
    refused "map: line 1: it has a third column, cats" "${command[@]}" --missing=ignore
    printf 'key,shard\n007,cats\nused,dogs\n' >map
    run -0 smesh reshard "${command[@]}"
    contains "$output" "1 line of the key map names no record: line 1 has key"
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

@test "an index past --memory spills, and neither that nor threads nor a low file limit change a byte" {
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
    equal "$(smesh reshard --spec=spec --json | jq -c 'del(.shards[].samples) | .shards, keys')" \
        "$(jq -c '.shards, keys' "$sample")"
}

@test "missing shards abort, or warn within bounds" {
    archive 0.tar x.txt=1
    refused "the input shard 1.tar does not exist" --input='{0..99}.tar' --output=out/o.tar
    run -0 smesh reshard --input='{0..99}.tar' --output=out/o.tar --missing=warn
    equal "${#lines[@]}" 11
    equal "$(jq -c '.warnings | [.count, (.first | length)]' out/o.manifest.json)" '[99,32]'
}

@test "a zip of no files is not called truncated" {
    archive a.tar a.txt=1
    "$PYTHON" -c 'import zipfile; zipfile.ZipFile("none.zip", "w").close()'
    run -0 smesh reshard --input=none.zip --input=a.tar --output=out/a.tar
    equal "$(names out/a.tar)" a.txt
}

@test "damage right after a pax header is reported with its offset" {
    touch a b
    tar --format=pax -cf whole.tar a b
    for size in 1024 2560; do
        head -c $size whole.tar >cut.tar
        refused "cut.tar is truncated at byte $size" --input=cut.tar --output=out/a.tar
    done
    dd if=/dev/zero of=whole.tar bs=512 seek=5 count=1 conv=notrunc status=none
    refused "whole.tar is corrupt at byte 1536" --input=whole.tar --output=out/a.tar
}

@test "a truncated shard is reported with its offset, wherever it was cut" {
    shards make in 1 20 2000
    for size in 0 100 1000 3700; do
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
    for program in xz bzip2; do
        for size in 9000 -3; do
            $program <in/in-000.tar | head -c $size >cut.$program
            refused "cut.$program is truncated at byte" --input=cut.$program --output=out/a.tar
        done
    done
}

@test "a tar whose writer was not closed is refused with that reason, or read with a warning" {
    archive whole.tar a.x=1 b.x=2
    head -c 2048 whole.tar >open.tar
    refused "open.tar has no end mark at byte 2048" --input=open.tar --output=out/a.tar
    run -0 smesh reshard --input=open.tar --output=out/a.tar --missing=ignore
    contains "$output" "warning: open.tar has no end mark"
    equal "$(names out/a.tar)" "a.x b.x"
}

@test "a corrupt shard is reported with its offset" {
    shards make in 1 20 2000
    corrupt() {
        cp "$1" "$2"
        dd of="$2" bs=1 seek="$3" conv=notrunc status=none
    }
    printf X | corrupt in/in-000.tar bad.tar 3590
    refused "bad.tar is corrupt at byte 3584" --input=bad.tar --output=out/a.tar
    gzip -k bad.tar
    refused "bad.tar.gz (unpacked) is corrupt at byte 3584" --input=bad.tar.gz --output=out/a.tar
    head -c 512 /dev/zero | corrupt in/in-000.tar bad.tar 3584
    refused "bad.tar is corrupt at byte 3584" --input=bad.tar --output=out/a.tar
    seq 1000 >text.tar
    refused "text.tar is corrupt at byte 0, or is neither zip nor tar" --input=text.tar --output=out/a.tar
    for format in tgz tar.zst tar.lz4 zip; do
        smesh reshard --input='in/*' --output=$format/whole.$format
        seq 100 | corrupt $format/whole.$format bad.$format 9000
        refused "bad.$format is corrupt at or before byte" --input=bad.$format --output=out/a.tar
    done
    for program in xz bzip2; do
        $program <in/in-000.tar >whole.$program
        seq 100 | corrupt whole.$program bad.$program 9000
        refused "bad.$program is corrupt at or before byte" --input=bad.$program --output=out/a.tar
    done
    printf XXXX | corrupt tar.zst/whole.tar.zst sum.zst $(($(stat -c %s tar.zst/whole.tar.zst) - 4))
    refused "match checksum" --input=sum.zst --output=out/a.tar
    printf XXXX | corrupt tgz/whole.tgz crc.tgz $(($(stat -c %s tgz/whole.tgz) - 8))
    refused "incorrect data check" --input=crc.tgz --output=out/a.tar
}

@test "a template with too few names says how many are needed" {
    shards make in 1 12 100
    refused "{0..9}.tar has too few names: 10, for 12 shards" \
        --input='in/*' --output='out/{0..9}.tar' --shard-size=1B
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

@test "a small archive that expands hugely is stopped by --max-expansion" {
    truncate -s 1T huge.bin
    tar --sparse -cf sparse.tar huge.bin
    refused "sparse.tar has 10K and expands past the limit of 257M" \
        --input=sparse.tar --output=out/a.zip
    head -c 100M /dev/zero | zstd -1 >part.zst
    for _ in {1..50}; do cat part.zst; done >bomb.tar.zst
    refused "raise --max-expansion" --input=bomb.tar.zst --output=out/a.tar
}

@test "wrong settings are refused with advice" {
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
    refused 'spec: line 2' "${good[@]}" --spec=spec
    echo '{"shard_size": "1G", "shard-size": "2G"}' >spec
    refused '"shard-size" is given twice' "${good[@]}" --spec=spec
    refused "write adjacent, shard or all" "${good[@]}" --join=yes
    refused "are the same file: name it once" "${good[@]}" --input='./*.tar'
}

@test "a spec may be written as Python prints it, with comments" {
    archive in.tar a.x=1 b.x=2
    echo "{'input': ['in.tar'], 'output': 'a.tar', 'descending': True, 'key': None,} # a note" >spec
    smesh reshard --spec=spec
    equal "$(names a.tar)" "b.x a.x"
}

@test "each oversized file is refused by its limit, using little memory and CPU time" {
    archive in.tar a.x=1
    good=(--input=in.tar --output=out/a.tar)
    truncate -s 8G huge
    yes 'a b' | head -c 30M >lines
    yes 'none-{1..1000}-{1..1001}' | head -100 >list
    "$PYTHON" -c 'print("{\"version\": 1, \"spec\": [" + "{}," * 10**7)' >a.manifest.json
    ulimit -v $((400 * 1024)) -t 10
    for file in huge /dev/zero; do
        refused "$file is larger than the limit of 1M" --spec=$file
        refused "$file is larger than the limit of" --input=@$file --output=out/a.tar
        refused "$file is larger than the limit of" "${good[@]}" --key-map=$file
    done
    refused "of memory, and" "${good[@]}" --key-map=lines
    refused "too many names: the limit is 1000000" --input=@list --output=out/a.tar --missing=ignore
    refused "a.manifest.json exists, and is no manifest" --input=in.tar --output=a.tar
    archive long.tar "$(printf 'x%.0s' {1..5000}).a=1"
    refused "too long: the limit is 4096 bytes" --input=long.tar --output=out/a.tar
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

@test "smesh and smesh-reshard, which are built apart, give the same summary" {
    summary=$(smesh --help | sed -n 's/^  reshard  *//p')
    run -0 smesh reshard --help
    [[ $summary && $output == *"$summary"* ]]
}
