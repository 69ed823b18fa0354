/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/wire/channel.h"

/* Simulated agents. Each has a connection and a munge credential of its own, and sends what a real
 * one does. Node i is named "simI", and has ranks i * ranks_each and up. */
struct agents_plan {
    struct auth_context auth;
    uint16_t port;
    char token[33];
    uint32_t node_count;
    uint32_t ranks_each;
    uint32_t first; /* this process plays nodes first, first + stride and so on */
    uint32_t stride;
};

/* An order, as it is written to a group's pipe. */
struct agents_order {
    enum {
        AGENTS_START,
        AGENTS_FAIL
    } verb;
    uint32_t first_rank;
    uint32_t last_rank;
    char tail[4000]; /* the stderr of those that fail */
};

/* Obeys the orders on `fd`. At their end the live ranks exit with 0. Returns when the controller
 * has said goodbye to every agent. */
void agents_run(const struct agents_plan *plan, int fd);
