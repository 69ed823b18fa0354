#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-or-later
# The rank map and the inquest at scale. They are compiled here since CRoaring is optional.
set -euo pipefail

cd "$(dirname "$0")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
read -ra compile <<<"${CC:-cc} -std=c11 -O2 -D_GNU_SOURCE -I. -pthread"
sources=(common/status/*.c common/text/{error,harmless,text,units}.c common/os/clock.c)

roaring=()
if "${compile[@]}" -E - <<<'#include <roaring/roaring.h>' &>/dev/null; then
    roaring=(-lroaring)
fi
"${compile[@]}" -o "$scratch/rankmap" tests/bench/programs/rankmap.c "${sources[@]}" \
    "${roaring[@]}" -lm
"${compile[@]}" -o "$scratch/inquest" tests/bench/programs/inquest.c "${sources[@]}" \
    common/verdict/*.c common/wire/field.c -ljansson -lm
"$scratch/rankmap"
"$scratch/inquest"
