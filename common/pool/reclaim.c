/* SPDX-License-Identifier: MIT */
#include "common/pool/reclaim.h"

static void mark_first(bool *gone, size_t count, size_t marked)
{
    for (size_t i = 0; i < count; i++)
        gone[i] = i < marked;
}

bool reclaim_choose(size_t count, reclaim_test *fits, void *arg, bool *gone)
{
    size_t too_few = 0;
    size_t enough = count;

    mark_first(gone, count, count);
    if (count == 0 || !fits(gone, arg)) {
        mark_first(gone, count, 0);
        return false;
    }
    while (enough - too_few > 1) {
        size_t middle = too_few + (enough - too_few) / 2;

        mark_first(gone, count, middle);
        if (fits(gone, arg))
            enough = middle;
        else
            too_few = middle;
    }
    mark_first(gone, count, enough);

    /* The last one is needed. Try to spare the others, most recently expired first. */
    for (size_t i = enough - 1; i-- > 0;) {
        gone[i] = false;
        gone[i] = !fits(gone, arg);
    }
    return true;
}
