#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# The manual, the man pages and bash completion match the programs.

load helpers

setup_file() {
    cluster_start --nodes 1
}

# page NAME.SECTION: prints an installed man page without its markup.
page() {
    sed -E 's/\\f[BIRP]|\\&//g; s/\\-/-/g' "$SANDBOX_PREFIX/share/man/man${1##*.}/$1"
}

# completions WORD...: prints the completions of the last word.
completions() {
    # shellcheck source=/dev/null
    source "$SANDBOX_PREFIX/share/bash-completion/completions/smesh"
    # shellcheck disable=SC2034
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
    _smesh || true
    echo "${COMPREPLY[*]}"
}

completes_to() {
    equal "$(completions "${@:2}")" "$1"
}

# anchors PAGE: prints the anchor of each heading of a Markdown page.
anchors() {
    sed -En '/^#+ /{ s/^#+ //; s/[^-_ [:alnum:]]//g; s/ /-/g; s/.*/\L&/p }' "$1"
}

# broken_references PAGE: prints each relative link and quoted source path that leads nowhere.
broken_references() {
    local link file path
    while read -r link; do
        file=$(dirname "$1")/${link%%#*}
        [[ $link != '#'* ]] || file=$1
        [[ -e $file && ($link != *'#'* || $(anchors "$file" | grep -cxF -- "${link#*#}") != 0) ]] ||
            echo "$1: $link"
    done < <(grep -Po '\]\(\K[^):]+(?=\))' "$1")
    while read -r path; do
        [[ -e $path ]] || echo "$1: $path"
    done < <(grep -Po '\x60\K(common|contrib|docs|plugin|tests)/[-./_a-z0-9]+(?=\x60)' "$1")
}

@test "slurm-mesh(7) has the options that srun has" {
    equal "$(page slurm-mesh.7 | grep -Eo '^--(no-)?mesh[-a-z]*' | sort -u)" \
        "$(srun --help | grep -Eo '^ +--(no-)?mesh[-a-z]*' | tr -d ' ' | sort -u)"
}

@test "smesh(1) has every command and its options" {
    manual=$(page smesh.1)
    mapfile -t commands < <(smesh --help | grep '^  ' | cut -c 3-21)
    ((${#commands[@]} >= 5))
    for command in "${commands[@]}"; do
        read -ra words <<<"$command"
        contains "$manual" ".SS smesh ${words[*]} "
        for option in $(smesh "${words[@]}" --help | grep -Eo '^ +--[-a-z0-9]+' | grep -v help); do
            contains "$manual" $'\n'"$option"
        done
    done
}

@test "spank_mesh(8) has every argument of the plugin" {
    equal "$(page spank_mesh.8 | grep -Eo '^[a-z_]+=' | tr -d = | sort)" \
        "$(grep -Po 'strcasecmp\(key, "\K\w+' "$SOURCE_DIR/common/options/site.c" | grep -vx name | sort -u)"
}

@test "bash completes commands, options, values and jobs" {
    job=$(sbatch --parsable --hold --wrap true)
    equal "$(completions smesh stat)" status
    equal "$(completions smesh lease re)" "release renew"
    equal "$(completions smesh wait --ti)" --timeout=
    equal "$(completions smesh wait --for = Sto)" "Stopped Stopping"
    # The completion gives squeue only 2 s.
    wait_for completes_to "$job" smesh status ''
    wait_for completes_to "$job" smesh lease renew --job =
    equal "$(completions smesh nonesuch --)" ""
}

@test "options.md matches the tables of options and policies" {
    generator=$BUILD_DIR/tree/docs/man/options
    [[ -x $generator ]] || skip "there is no build tree"
    "$generator" --markdown <"$SOURCE_DIR/docs/options.md" >options.md
    diff "$SOURCE_DIR/docs/options.md" options.md || {
        echo "docs/options.md is out of date: run make -C $BUILD_DIR/tree update-docs"
        false
    }
    equal "$(grep -Po '^\| `\K--mesh[-a-z]*' options.md | sort)" \
        "$(srun --help | grep -Po '^ +\K--mesh[-a-z]*' | sort -u)"
}

@test "every link and source path in the manual exists" {
    cd "$SOURCE_DIR"
    equal "$(for page in README.md docs/*.md docs/internals/*.md; do broken_references "$page"; done)" ""
}
