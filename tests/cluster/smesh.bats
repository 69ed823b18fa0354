#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# The command line of smesh, and the fields of its JSON. What each command does is tested elsewhere.
# shellcheck disable=SC2016,SC2030,SC2031,SC2153,SC2154

load helpers
load meshes

setup_file() {
    cluster_start --nodes 1
}

# refused STATUS MESSAGE ARGUMENT...: smesh exits with STATUS, and prints one line with MESSAGE.
refused() {
    run "-$1" smesh "${@:3}"
    equal "${#lines[@]}" 1
    contains "$output" "$2"
}

# Installs the sample as the record of job 4217.
use_sample() {
    export SMESH_STATE_DIR=$PWD/state
    mkdir state
    cp -R "$SOURCE_DIR/tests/samples/record-1" "state/$CLUSTER_NAME"
    MESH=state/$CLUSTER_NAME/4217.0/mesh-0.json
}

# documented WORD...: PAGE (json.md) has each field that smesh prints, except keys that are data.
documented() {
    local fields field
    fields=$(smesh "$@" --json | jq -r '
        del(.. | objects | (.ranks, .layout, .settings, .coordinates, .changed, .resources | objects)[])
        | del(.. | .verdict? | objects | .[]) | .. | objects | keys[]' | sort -u)
    contains "$fields" version
    for field in $fields; do
        grep -q "[\`\"]${field}[\`\"]" "$SOURCE_DIR/docs/${PAGE:-json.md}" ||
            equal "$field" "a field in the manual"
    done
}

@test "a usage error says what is wrong" {
    refused 2 "no command 'lease foo'" lease foo
    refused 2 "has no option -x:" status -xy
    refused 2 "has no option --what:" status --what
    refused 2 "--json takes no value" status --json=1
    refused 2 "--name needs a value" status --name
    refused 2 "--name is empty" stop 1 --name=
    refused 2 "--interval=2h is too long: the most is 1h" top 1 --interval=2h
    refused 2 "not a status to wait for" wait 1 --for=NotExist
    refused 2 "add --job=JOB" lease renew 5f0c2a91be47
    refused 2 "given twice" lease list 1 --job=2
    refused 2 "or --cluster" offers
    equal "$(smesh help lease list)" "$(smesh lease list --help)"
}

@test "flags cannot be abbreviated, so a new flag cannot change what a script means" {
    refused 2 "status has no option --js: write --json in full" status 1 --js
    refused 2 "has no option --js: write --json in full" status 1 --js=1
    refused 2 "has no option --na: write --name in full" status 1 --na=train
    refused 2 "has no option --na: write --name in full" status --na train 1
    refused 2 "has no option --na: write --name in full" status --na
    refused 2 "has no option --he: write --help in full" status --he
    refused 2 "has no option --n:" status --n
    refused 2 "reshard has no option --in: write --input in full" reshard --in=a.tar --output=b.tar
    use_sample
    refused 1 "has no mesh named --js" events 4217 --name --js
}

@test "without a usable slurm.conf, each command says so in one line and at once" {
    echo Nonsense=1 >wrong.conf
    for words in suspects list 'status 1' 'stop 1 --all' 'offers --cluster' 'lease list 1'; do
        # shellcheck disable=SC2086
        SLURM_CONF=$PWD/absent.conf refused 1 "cannot read SLURM_CONF=" $words
        # shellcheck disable=SC2086
        SLURM_CONF=$PWD/wrong.conf refused 1 "no usable slurm.conf" $words
    done
}

@test "a damaged mesh in a record is reported, and an unknown name is refused" {
    use_sample
    refused 1 "has no mesh named other" events 4217 --name=other
    echo '{' >"$MESH"
    run -1 smesh wait 4217 --for=Running
    contains "$output" "mesh-0.json is damaged"
}

@test "a record with a damaged verdict still shows the ranks" {
    use_sample
    run -0 smesh status 4217
    contains "$output" "failed first"
    jq '.verdict.culprit = 2 | .abort = "x"' "$MESH" >damaged
    mv damaged "$MESH"
    run -0 smesh status 4217 --noheader --parsable2
    contains "$output" "|Failed|1|2|"
    run -0 smesh status 4217
    contains "$output" "Stopped"
    [[ $output != *"failed first"* ]]
    run -0 smesh top 4217
    contains "$output" "X Failed 1"
}

@test "scattered ranks do not widen the other rows" {
    use_sample
    jq --arg odd "$(seq -s, 1 2 999)" '.ranks = {Running: "0", Stopped: $odd} | .messages = []' \
        "$MESH" >changed
    mv changed "$MESH"
    run -0 smesh status 4217
    equal "${lines[1]}" "MESH   STATUS   COUNT  RANKS  MESSAGE"
}

@test "a resource that is a size has its unit, and a lease says how long ago it expired" {
    JOB=$(sbatch --parsable --mesh-resources=disk=100G,seat=2048 --wrap 'touch started; exec sleep 300')
    wait_for test -e started
    equal "$(smesh offers "$JOB" --noheader --parsable2 | cut -d '|' -f 5-)" "100G|2048"
    smesh offers "$JOB" --json >offers.json
    equal "$(jq -c '[.offers[0].resources.disk, .sizes]' offers.json)" '[102400,["disk"]]'
    refused 1 "100G" plan --offers=offers.json --bundles=disk=1T
    smesh lease acquire --job="$JOB" --bundles=cpu=1 --ttl=1ms
    wait_for "smesh lease list $JOB | grep -E ' [1-9][0-9.]*m?s ago'"
}

@test "the manual has every field of the JSON" {
    start_mesh --mesh=m --mesh-shape=dp=2 --mesh-ttl=1h --mesh-resources=disk=1G -n2 sh -c \
        "if [ \$MESH_RANK = 1 ]; then until [ -e fail ]; do sleep 0.05; done; exit 3; fi; $STAY"
    touch fail
    wait_for mesh_has "$JOB" .verdict.culprit 1
    documented update "$JOB" --hang=1h
    documented lease renew --job="$JOB"
    documented lease acquire --job="$JOB" --bundles=cpu=0.5
    documented lease list "$JOB"
    documented stacks "$JOB"
    documented stop "$JOB" --all
    wait_for mesh_has "$JOB" .state aborted
    documented list
    documented status "$JOB" --long
    documented events "$JOB"
    documented checkpoint inspect "$SOURCE_DIR/tests/samples/checkpoint-1"
    PAGE=doctor.md documented doctor --local
}
