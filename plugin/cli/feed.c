/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/feed.h"

#include <errno.h>
#include <poll.h>

#include "common/os/clock.h"

/* Each look for a controller asks slurmctld, so they grow rare while the job is pending. */
#define RETRY_FIRST (50 * MILLISECOND)
#define RETRY_MAX (2 * SECOND)

int feed_open(struct feed *feed, struct error *error)
{
    struct target *target = &feed->target;

    if (target_open(target, error) < 0)
        return -1;
    if (!target->session)
        return 0;

    json_t *reply =
        session_call(target->session, json_pack("{ss}", "type", "follow"), TARGET_TIMEOUT, NULL);

    if (!reply)
        target_close(target);
    json_decref(reply);
    feed->retry_delay = 0;
    return 0;
}

enum feed_news feed_next(struct feed *feed, int64_t deadline, json_t **event)
{
    struct target *target = &feed->target;

    if (target->session) {
        json_t *message = session_receive(target->session, -1, deadline);

        *event = json_incref(json_object_get(message, "event"));
        if (!message && errno == ETIMEDOUT)
            return FEED_TIMEOUT;
        json_decref(message);
        if (*event)
            return FEED_EVENT;
    } else if (!target->running) {
        return FEED_OVER;
    }

    int64_t retry = clock_steady() + feed->retry_delay;

    poll(NULL, 0, clock_poll_timeout(retry < deadline ? retry : deadline));
    if (retry >= deadline)
        return FEED_TIMEOUT;
    feed->retry_delay =
        feed->retry_delay < RETRY_MAX ? feed->retry_delay * 5 / 4 + RETRY_FIRST / 2 : RETRY_MAX;
    feed_open(feed, NULL);
    return FEED_GAP;
}
