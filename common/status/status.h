/* SPDX-License-Identifier: MIT */
#pragma once

/* The status of a rank, and the transitions that are allowed between statuses. */

#include <stdbool.h>

enum status {
    STATUS_NOT_EXIST,
    STATUS_INITIALIZING,
    STATUS_RUNNING,
    STATUS_STOPPING,
    STATUS_STOPPED,
    STATUS_FAILED,
    STATUS_TIMEOUT,
    STATUS_UNKNOWN,
};

#define STATUS_COUNT 8

/* "NotExist", "Initializing", and so on. */
const char *status_name(enum status status);

/* The reverse, in any letter case. Returns false if there is no such status. */
bool status_parse(const char *name, enum status *status);

bool status_is_healthy(enum status status); /* Initializing, Running */
bool status_is_failure(enum status status); /* Failed, Timeout */
bool status_is_final(enum status status);   /* Stopped, Failed: the process is gone */

/* Whether a rank may go from `from` to `to` within one incarnation. A status only moves forward,
 * and nothing follows a final one. Unknown can follow any other status, and the next report
 * replaces it. A report also replaces Timeout, unless the mesh has `acted` on the timeout. Any
 * other status may be repeated. */
bool status_may_follow(enum status from, enum status to, bool acted);
