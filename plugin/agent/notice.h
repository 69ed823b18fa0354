/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NOTICE_MAX 4096

/* What one message of systemd's notify protocol says. */
struct notice {
    bool ready;
    bool watchdog;
    bool stopping;
    int64_t extension; /* EXTEND_TIMEOUT_USEC, or -1 */
    bool has_status;
    char status[256]; /* harmless */
};

/* Cuts up `text`, which is lines of KEY=VALUE. Whatever else it holds is passed over. */
struct notice notice_parse(char *text);
