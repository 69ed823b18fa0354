/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/notice.h"

#include <string.h>

#include "common/text/sanitize.h"
#include "common/text/units.h"

static void read_assignment(struct notice *notice, const char *key, const char *value)
{
    bool on = strcmp(value, "1") == 0;

    notice->ready |= on && strcmp(key, "READY") == 0;
    notice->watchdog |= on && strcmp(key, "WATCHDOG") == 0;
    notice->stopping |= on && strcmp(key, "STOPPING") == 0;
    if (strcmp(key, "EXTEND_TIMEOUT_USEC") == 0)
        count_parse(value, 0, DURATION_MAX, &notice->extension, NULL);
    if (strcmp(key, "STATUS") == 0) {
        sanitize_string(notice->status, sizeof(notice->status), value);
        notice->has_status = true;
    }
}

struct notice notice_parse(char *text)
{
    struct notice notice = {.extension = -1};

    while (text) {
        char *value = strsep(&text, "\n");
        const char *key = strsep(&value, "=");

        if (value)
            read_assignment(&notice, key, value);
    }
    return notice;
}
