#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# Checks that the rows of sites.txt cover every pair of values.

load ../cluster/helpers
load ../../tests/sandbox/suites
load site

# uncovered SIZE: prints each value (1) or pair of values (2) that no row on standard input has.
uncovered() {
    awk -v size="$1" -v all="${SITE_VALUES[*]}" '
        $1 == "site" { for (i = 2; i <= NF; i++) name[i] = $i }
        $1 ~ /^[0-9]/ {
            for (i = 2; i <= NF; i++) for (j = 2; j <= NF; j++) met[name[i] "=" $i, name[j] "=" $j]
        }
        END {
            count = split(all, value)
            for (i = 1; i <= count; i++) for (j = i; j <= count; j++) {
                split(value[i], one, "=")
                split(value[j], other, "=")
                wanted = size == 1 ? i == j : one[1] != other[1]
                if (wanted && !((value[i], value[j]) in met)) print value[i], value[j]
            }
        }'
}

@test "any two values of two settings meet in some row" {
    equal "$(uncovered 2 <"$SITES")" ""
}

@test "the rows that always run contain every value" {
    equal "$(awk -v most="$SITES_IN_EVERY_RUN" '$1 == "site" || $1 + 0 <= most' "$SITES" | uncovered 1)" ""
}

@test "the check finds what is missing when rows are taken away" {
    contains "$(grep -v ' cpu  *exclusive ' "$SITES" | uncovered 2)" "memory=cpu job=exclusive"
    equal "$(grep -v ' salloc ' "$SITES" | uncovered 1)" "launch=salloc launch=salloc"
}
