/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/rest.h"

#include <utlist.h>

#include "plugin/scheduler/compat.h"

#define RESTS_PER_USER 8

struct rest {
    struct rest *next;
    uint32_t user;
    uint64_t request;
    int64_t until;
};

static struct rest *rests;

static void end_rests(int64_t now)
{
    struct rest *rest;
    struct rest *next;

    LL_FOREACH_SAFE(rests, rest, next) {
        if (rest->until <= now) {
            LL_DELETE(rests, rest);
            xfree(rest);
        }
    }
}

bool rest_is_due(uint32_t user, uint64_t request, int64_t now)
{
    const struct rest *rest;
    int count = 0;

    end_rests(now);
    LL_FOREACH(rests, rest) {
        if (rest->user == user && (rest->request == request || ++count == RESTS_PER_USER))
            return true;
    }
    return false;
}

void rest_note(uint32_t user, uint64_t request, int64_t cost, int64_t now)
{
    struct rest *rest = xmalloc(sizeof(*rest));

    *rest = (struct rest){.user = user, .request = request, .until = now + 100 * cost};
    LL_PREPEND(rests, rest);
}

void rest_forget(void)
{
    end_rests(INT64_MAX);
}
