/* SPDX-License-Identifier: MIT */
#include "common/status/status.h"

#include <strings.h>

static const char *const names[STATUS_COUNT] = {
    [STATUS_NOT_EXIST] = "NotExist", [STATUS_INITIALIZING] = "Initializing",
    [STATUS_RUNNING] = "Running",    [STATUS_STOPPING] = "Stopping",
    [STATUS_STOPPED] = "Stopped",    [STATUS_FAILED] = "Failed",
    [STATUS_TIMEOUT] = "Timeout",    [STATUS_UNKNOWN] = "Unknown",
};

const char *status_name(enum status status)
{
    return names[(unsigned)status < STATUS_COUNT ? status : STATUS_UNKNOWN];
}

bool status_parse(const char *name, enum status *status)
{
    for (int i = 0; name && i < STATUS_COUNT; i++) {
        if (strcasecmp(name, names[i]) == 0) {
            *status = (enum status)i;
            return true;
        }
    }
    return false;
}

bool status_is_healthy(enum status status)
{
    return status == STATUS_INITIALIZING || status == STATUS_RUNNING;
}

bool status_is_failure(enum status status)
{
    return status == STATUS_FAILED || status == STATUS_TIMEOUT;
}

bool status_is_final(enum status status)
{
    return status == STATUS_STOPPED || status == STATUS_FAILED;
}

bool status_may_follow(enum status from, enum status to, bool acted)
{
    if (status_is_final(from) || (from == STATUS_TIMEOUT && acted))
        return false;
    if (from == STATUS_UNKNOWN || from == STATUS_TIMEOUT)
        return to != STATUS_NOT_EXIST;
    return to >= from;
}
