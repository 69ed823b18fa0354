/* SPDX-License-Identifier: MIT */
#pragma once

#include <event2/event.h>

#include "common/wire/channel.h"

/* A channel on a socket, driven by an event loop. */
struct link;

/* Any of these may destroy the link, and `closed` must. None is called from inside a call below. */
struct link_events {
    void (*opened)(void *arg);
    void (*heard)(void *arg, const json_t *message);            /* NULL for a heartbeat */
    void (*closed)(void *arg, int cause, const char *sentence); /* `cause` is an errno */
};

/* Takes over a non-blocking socket, which may still be connecting, also when it fails. A link that
 * is not open within `patience` is closed, and so is one whose other end does not read. */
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

/* Closes the link when all that was sent has gone out. */
void link_hang_up(struct link *link);
