#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Copies a page from standard input, with the lines @OPTIONS@ and @COMMANDS@ replaced by what the
# programs say of themselves. Run it in the build tree.
set -euo pipefail

# From the text of --help to scdoc.
describe() {
    awk '
        function bold(flag) { sub(/^-[-a-zA-Z0-9]+/, "*&*", flag); return flag }
        { gsub(/[\\_*]/, "\\\\&") }
        sub(/^Usage: /, "") { print "## " $0 "\n"; next }
        /^ +--help/ { next }
        sub(/^  -/, "-") {
            flag = $0
            sub(/(  .*| [a-z].*)/, "", flag)
            $0 = substr($0, length(flag) + 1)
            sub(/^ +/, "")
            printf "\n%s\n", bold(flag)
            inside = 1
            if (!NF) next
        }
        !NF { inside = 0 }
        { sub(/^ +/, ""); sub(/^[-.#|[\]:0-9]/, "\\\\&"); print (inside ? "\t" : "") $0 }
        END { print "" }' | cat -s
}

# A command that is a program of its own is not installed yet, so it is run from here.
help_of() {
    if [[ -x smesh-$1 ]]; then
        "./smesh-$1" --help
    else
        ./smesh "$@" --help
    fi
}

describe_commands() {
    local words
    ./smesh --help | sed -En 's/^  ([a-z]+( [a-z]+)?) +[A-Z].*/\1/p' | while read -ra words; do
        help_of "${words[@]}" | describe
    done
}

while IFS= read -r line; do
    case $line in
    @OPTIONS@) docs/man/options | describe ;;
    @COMMANDS@) describe_commands ;;
    *) printf '%s\n' "$line" ;;
    esac
done
