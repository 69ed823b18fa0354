/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "tests/sim/loop.h"

/* tcp_* and link_* on a simulated network. As on TCP, a connection keeps the order of its messages
 * and loses them only when it breaks; while a host is cut off, they wait. Messages travel as text,
 * and there is no handshake. */

struct sim_network {
    int64_t latency;    /* the longest that a message takes */
    int repeat_percent; /* how many messages between two hosts arrive twice */
    uint16_t port;      /* the last one that tcp_listen was given */
};

extern struct sim_network sim_network;

void sim_cut_off(struct sim_host *host);
void sim_reconnect(struct sim_host *host);

/* Whether the other host has accepted a connection of this process that is not open yet. */
bool sim_is_in_handshake(const struct sim_process *process);

/* Resets every connection that was made from this host, losing the messages in flight. */
void sim_reset_connections(const struct sim_host *host);

/* Makes a message arrive for a process, as if the other end of its connection had sent it. */
void sim_inject(const struct sim_process *to, const char *text);

/* Every message that has been sent, the oldest first. */
struct sim_message {
    struct sim_message *prev, *next;
    const struct sim_process *from;
    const struct sim_process *to;
    char *text;
};

extern struct sim_message *sim_messages;
