# SPDX-License-Identifier: GPL-2.0-or-later
# Bash completion for smesh. Commands and options come from its --help, so they are never stale.

_smesh_commands() {
    "$1" --help | sed -En 's/^  ([a-z]+( [a-z]+)?) +[A-Z].*/\1/p'
}

_smesh_jobs() {
    timeout 2 squeue --me --noheader --format=%i 2>/dev/null
}

# _smesh_values OPTION PROGRAM
_smesh_values() {
    case $1 in
    --job) _smesh_jobs ;;
    --for) echo Initializing Running Stopping Stopped Failed Timeout Unknown ;;
    --strategy) echo pack spread strict-pack strict-spread ;;
    --on-failure | --on-hang)
        "$2" update --help | sed -En "/^ +$1=/ { s/.*: //; s/,| or / /g; p }"
        ;;
    --duplicates | --missing) echo ignore warn abort ;;
    --order) echo name none shuffle md5 content ;;
    esac
}

# _smesh_choices PROGRAM WORD...: what may follow these words, of which the last is being typed.
_smesh_choices() {
    local program=$1 current=${*: -1} commands command
    commands=$(_smesh_commands "$program")
    command=$(grep -Fx -e "$2" -e "$2 ${3:-}" <<<"$commands")
    if (($# == 2)); then
        cut -d ' ' -f 1 <<<"$commands"
        echo --help --version
    elif (($# == 3)) && [[ $command != "$2" ]]; then
        awk -v group="$2" '$1 == group { print $2 }' <<<"$commands"
    elif [[ $command && $current == -* ]]; then
        # shellcheck disable=SC2086
        "$program" $command --help | grep -Eo '^ +--[-a-z0-9]+=?'
    elif [[ $command ]]; then
        # shellcheck disable=SC2086
        "$program" $command --help | grep -q '^Usage.*JOB' && _smesh_jobs
    fi
}

# Bash makes a word of the = between an option and its value.
_smesh() {
    local words=("${COMP_WORDS[@]:0:COMP_CWORD+1}") current=${COMP_WORDS[COMP_CWORD]} choices
    if [[ $current == = ]]; then
        choices=$(_smesh_values "${words[-2]}" "${words[0]}") current=
    elif [[ ${words[-2]} == = ]]; then
        choices=$(_smesh_values "${words[-3]}" "${words[0]}")
    else
        choices=$(_smesh_choices "${words[@]}" 2>/dev/null)
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current" | sort -u)
    [[ ${COMPREPLY[0]:-} != *= ]] || compopt -o nospace 2>/dev/null || true
}

complete -o default -F _smesh smesh
