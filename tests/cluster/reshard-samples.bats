#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# Which files smesh reshard takes for one sample, and how the output reads in WebDataset.
load helpers
load reshard

setup_file() {
    need bsdtar jq
    cluster_start --nodes 2
}

# contents SHARD...: NAME=TEXT for each file, by GNU tar.
contents() {
    local shard
    for shard; do
        # shellcheck disable=SC2016
        tar -xf "$shard" --to-command='echo "$TAR_FILENAME=$(cat)"'
    done | xargs
}

@test "shards that each count from 0 keep their samples apart and whole" {
    archive a.tar 0.jpg=imageA 0.txt=captionA
    archive b.tar 0.png=imageB 0.txt=captionB
    archive c.tar ./0.JPG=imageC ./0.json=captionC
    for reaction in abort warn; do
        run -0 smesh reshard --input='?.tar' --output=$reaction/o.tar --duplicates=$reaction
        contains "$output" "0 in b.tar becomes 0~1 (2 in all); if they are one sample, use --join"
        equal "$(contents $reaction/o.tar)" "0.jpg=imageA 0.txt=captionA \
0~1.png=imageB 0~1.txt=captionB ./0~2.JPG=imageC ./0~2.json=captionC"
    done
}

@test "a new name is none that the input has, whichever rank read that" {
    archive a.tar 0.x=a
    archive b.tar 0.x=b
    archive c.tar 0~1.x=c
    smesh reshard --input='?.tar' --output=alone/o.tar
    equal "$(contents alone/o.tar)" "0.x=a 0~~1.x=b 0~1.x=c"
    srun --mesh -N2 -n3 smesh reshard --input='?.tar' --output=mesh/o.tar
    cmp alone/o.tar mesh/o.tar
}

@test "a renamed file keeps all else, from any kind of header and into any format" {
    export LC_ALL=C.UTF-8
    long=$(printf 'long-%.0s' {1..18})
    mkdir -p "files/$long" in expected
    for name in a größe "$long/$long" "${long}abcd"; do echo "$name" >"files/$name.txt"; done
    ln files/a.txt files/hard.txt
    ln -s "$long/$long.txt" files/soft.txt
    truncate -s 1M files/holes.bin && echo end >>files/holes.bin
    find files -exec touch -hd @1500000000 {} +
    tar -C files -cf in/0.tar .
    tar -C files --format=gnu --sparse -cf in/1.tar .
    tar -C files --format=posix --sparse -cf in/2.tar .
    tar -C files --format=posix --sparse-version=0.1 --sparse -cf in/3.tar .
    tar -C files --format=ustar --dereference -cf in/4.tar --exclude=soft.txt .
    bsdtar -C files -cf in/5.tar .
    refused "symbolic links that could then point to another sample" --input='in/*' --output=out/o.tar
    for format in tar zip; do
        smesh reshard --input='in/*' --output=$format/o.$format --duplicates=warn
        equal "$(shards list $format/o.$format | sed 's/~[1-5]//' | sort)" "$(shards list in/* | sort)"
    done
    for program in tar bsdtar; do
        mkdir by-$program
        $program -C by-$program -xf tar/o.tar
        equal "$(find by-$program ! -type d | wc -l)" 41
        equal "$(cat "by-$program/$long/$long~4.txt" "by-$program/${long}abcd~1.txt" by-$program/größe~2.txt)" \
            "$(cat "files/$long/$long.txt" "files/${long}abcd.txt" files/größe.txt)"
        for copy in 1 2 3 5; do cmp by-$program/holes~$copy.bin files/holes.bin; done
    done
    run -0 smesh reshard --input='in/*' --output=tar/o.tar --duplicates=warn
    contains "$output" "1 already there"
}

@test "files that lie apart in a shard are one record, and --join=all joins across shards" {
    archive a.tar x.jpg=1 y.jpg=2 x.seg.png=3 ./y.cls=4 README=a
    archive b.tar y.json=5 ./x.json=6 README=b
    smesh reshard --input=a.tar --output='one/{0..9}.tar' --shard-size=1B
    equal "$(names one/1.tar), $(names one/2.tar)" "x.jpg x.seg.png, y.jpg y.cls"
    smesh reshard --input='{a,b}.tar' --output='all/{0..9}.tar' --shard-size=1B --join=all
    equal "$(contents all/[01].tar)" "README=a README~1=b"
    equal "$(names all/2.tar), $(names all/3.tar)" "x.jpg x.seg.png x.json, y.jpg y.cls y.json"
}

@test "under --join=all a name in two shards aborts, or the first is kept" {
    archive a.tar x.txt=first
    archive b.tar x.txt=second y.txt=other
    command=('--input={a,b}.tar' --output=out/o.tar --join=all)
    refused "x.txt is in a.tar and again in b.tar: if they are of different samples" "${command[@]}"
    run -0 smesh reshard "${command[@]}" --duplicates=ignore
    lacks "$output" warning
    run -0 smesh reshard "${command[@]}" --duplicates=warn
    contains "$output" "warning: x.txt is in a.tar and again in b.tar"
    equal "$(contents out/o.tar)" "x.txt=first y.txt=other"
}

@test "after tar -r the later copy counts, as a key too, and --join=adjacent keeps both" {
    archive in.tar 0.cls=1 0.jpg=a 1.cls=2 1.jpg=b
    printf 3 >0.cls
    tar -rf in.tar ./0.cls
    run -0 smesh reshard --input=in.tar --output=later.tar --key=.cls:int
    contains "$output" "0.cls is in in.tar twice, and the later copy counts"
    equal "$(contents later.tar)" "1.cls=2 1.jpg=b 0.jpg=a 0.cls=3"
    smesh reshard --input=in.tar --output=both.tar --join=adjacent
    equal "$(contents both.tar)" "0.cls=1 0.jpg=a ./0~1.cls=3 1.cls=2 1.jpg=b"
}

@test "extensions that differ in case stay apart, and are refused where they follow each other" {
    archive apart.tar 0.jpg=a 0.txt=b 1.jpg=c 0.JPG=d 0.json=e
    smesh reshard --input=apart.tar --output=o.tar
    equal "$(contents o.tar)" "0.jpg=a 0.txt=b 0~1.JPG=d 0~1.json=e 1.jpg=c"
    archive in.tar 0.jpg=a 0.{a,b,c,d}=1 0.JPG=b
    refused "has .JPG and .jpg, which WebDataset cannot tell apart" --input=in.tar --output=out/o.tar
    smesh reshard --input=in.tar --output=out/o.tar --duplicates=warn
    equal "$(names out/o.tar)" "$(names in.tar)"
}

@test "macOS's files are left out, and a README needs no key" {
    archive in.tar README=text .DS_Store=x d/._0.cls=x d/0.cls=2 ._1.cls=x 1.cls=1 __MACOSX/a.b=x
    run -0 smesh reshard --input=in.tar --output=out/o.tar --key=.cls:int
    contains "$output" "3 records (2 samples)"
    equal "$(names out/o.tar)" "1.cls d/0.cls README"
    equal "$(jq -c '[.phases.extract.macos_files, .shards[0].samples]' out/*.json)" '[4,2]'
}

@test "the real webdataset reads the same samples from the output as from the input" {
    need_frameworks
    for shard in 0 1 2 3; do
        files=(README=r .DS_Store=d "README.md=read$shard" __meta__/a.json=m)
        prefix=$( ((shard % 2)) || echo ./)
        image=$( ((shard < 2)) && echo jpg || echo JPG)
        for key in 0 1 2 a A 0~1 "$(printf 'x%.0s' {1..95})"; do
            files+=("$prefix._$key.$image=fork" "$prefix$key.$image=image$shard$key")
            files+=("$prefix._$key.txt=fork" "$prefix$key.txt=caption$shard$key")
        done
        archive "in-$shard.tar" "${files[@]}" 0.TXT=later$shard
    done
    for order in name none shuffle; do
        smesh reshard --input='in-*' --output="$order/{00..99}.tar" --order=$order --shard-size=12K
    done
    smesh reshard --input='in-*' --output='gzip/{00..99}.tar.gz'
    "$FRAMEWORKS_PYTHON" - <<'END'
import glob, json, webdataset

def read(pattern):
    samples = list(webdataset.WebDataset(sorted(glob.glob(pattern)), shardshuffle=False))
    keys = {sample["__key__"].removeprefix("./") for sample in samples}
    return keys, sorted(sorted(i for i in s.items() if i[0][:2] != "__") for s in samples)

_, expected = read("in-*")
assert len(expected) == 36
for folder in "name", "none", "shuffle", "gzip":
    keys, samples = read(f"{folder}/*.tar*")
    assert samples == expected and len(keys) == 36, folder
    shards = json.load(open(f"{folder}/reshard.manifest.json"))["shards"]
    assert sum(shard["samples"] for shard in shards) == 36, folder
END
}
