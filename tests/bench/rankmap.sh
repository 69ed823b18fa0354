#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# The rank map and the failure set at scale. They are compiled here since CRoaring is optional.
set -euo pipefail

cd "$(dirname "$0")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
read -ra compile <<<"${CC:-cc} -std=c11 -O2 -D_GNU_SOURCE -I. -pthread"
sources=(common/status/*.c common/text/{error,sanitize,text,units}.c common/os/clock.c)

roaring=()
if "${compile[@]}" -E - <<<'#include <roaring/roaring.h>' &>/dev/null; then
    roaring=(-lroaring)
fi
"${compile[@]}" -o "$scratch/rankmap" tests/bench/programs/rankmap.c "${sources[@]}" \
    "${roaring[@]}" -lm
"${compile[@]}" -o "$scratch/failure_set" tests/bench/programs/failure_set.c "${sources[@]}" \
    common/verdict/*.c common/os/wait_status.c common/wire/field.c -ljansson -lm \
    -ffunction-sections -Wl,--gc-sections
"$scratch/rankmap"
"$scratch/failure_set"
