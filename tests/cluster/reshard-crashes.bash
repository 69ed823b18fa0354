# SPDX-License-Identifier: GPL-2.0-or-later
# The crash tests of reshard. A suite runs a slice of them, and the benchmark all.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/../crash/crash.bash"

# first: the output's folders do not exist. replace: a set of more shards is there. resume: some
# shards are there, and no manifest. repeat: all is there.
# shellcheck disable=SC2034
CRASH_SCENARIOS="first replace resume repeat"

crash_command() {
    smesh reshard --input='disk/in/*' --output='disk/data/out/s-{0..9}.tar' --shard-size=4K \
        --threads=1 "$@"
}

# holds_set SET: the shards are exactly those in the folder SET, and the manifest lists them.
holds_set() {
    local text
    text=$(<disk/data/out/s.manifest.json)
    [[ ${text#*'"shards": ['} == "$(<"$1.list")" ]] &&
        diff -r --exclude='.*' --exclude='*.json' "$1" disk/data/out
}

# shellcheck disable=SC2154 # crashtest sets CRASH_STATUS and CRASH_OUTPUT
check_after_crash() {
    local out=disk/data/out file
    diff -r in disk/in || return
    if ((CRASH_STATUS == 0)) || [[ $(<"$CRASH_OUTPUT") == *"; see "* || $SCENARIO == repeat ]]; then
        holds_set new || return
    elif [[ -e $out/s.manifest.json ]]; then
        holds_set new || holds_set old || return
    else
        for file in "$out"/*.tar; do
            [[ ! -e $file ]] || cmp -s "$file" "new/${file##*/}" || cmp "$file" "old/${file##*/}" ||
                return
        done
        for file in old/*.tar; do
            [[ $SCENARIO != replace ]] || cmp -s "$file" "$out/${file##*/}" ||
                cmp "$file" "$out/.s.replaced/${file##*/}" || return
        done
    fi
    ((CRASH_STATUS <= 2 || CRASH_STATUS == 137)) || return
    crash_command &>repeat.log || ! cat repeat.log || return
    holds_set new && ! compgen -G "$out/.s.*"
}

# keep_set SET FLAG...
keep_set() {
    local text
    crash_command "${@:2}" &>/dev/null
    mv disk/data/out "$1"
    rmdir disk/data
    text=$(<"$1/s.manifest.json")
    echo "${text#*'"shards": ['}" >"$1.list"
}

# crash_reshard SCENARIO [OPTION...]: in a new folder of that name; the options are crashtest's.
crash_reshard() (
    export SCENARIO=$1
    export -f crash_command holds_set check_after_crash
    mkdir -p "$1/disk" "$1/in"
    cd "$1" || return
    shards archive in/a.tar 0.jpg=a 0.txt=b 1.jpg=c
    shards archive in/b.tar.gz 0.jpg=d 0.txt=e
    "$PYTHON" -c 'import zipfile; zipfile.ZipFile("in/c.zip", "w").writestr("2.jpg", "f")'
    cp -r in disk
    keep_set new
    keep_set old --shard-size=1B
    [[ $1 == first ]] || mkdir -p disk/data/out
    case $1 in
    replace) cp old/* disk/data/out ;;
    resume) cp new/s-0.tar disk/data/out ;;
    repeat) cp new/* disk/data/out ;;
    esac
    crashtest "${@:2}" --check=check_after_crash disk bash -c crash_command
)
