/* SPDX-License-Identifier: MIT */
#pragma once

#include <event2/event.h>

#include "common/wire/channel.h"

/* A channel on a socket, driven by an event loop. */
struct link;

/* Any callback may destroy the link, and `closed` must. Callbacks run only from the event loop. */
struct link_events {
    void (*opened)(void *arg);
    void (*received)(void *arg, const json_t *message);       /* NULL for a heartbeat */
    void (*closed)(void *arg, int cause, const char *reason); /* `cause` is an errno */
};

/* Takes ownership of a non-blocking socket, even on failure. The socket may still be connecting.
 * The link closes if the handshake takes longer than `timeout`, or if the peer stops reading. */
struct link *link_create(struct event_base *base, int fd, const struct auth_context *auth,
                         bool server, int64_t timeout, const struct link_events *events, void *arg);
void link_destroy(struct link *link);

bool link_is_open(const struct link *link);

/* Whether the other host has accepted the connection, even if nothing answers there. */
bool link_reached_host(const struct link *link);

/* Sends a message, or a heartbeat for NULL, on an open link. */
void link_send(struct link *link, const json_t *message);

/* The same, but a message that is too large returns false, and does not close the link. */
bool link_try_send(struct link *link, const json_t *message);

/* Closes the link once all queued messages have been written. */
void link_hang_up(struct link *link);
