/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/controller.h"

/* Accepts connections, and passes each message to the services that handle its type. A peer is one
 * authenticated connection, and is valid until the services' peer_gone. */

/* Both take the reference to their JSON, and never call back. A peer that does not read what it is
 * sent is dropped. */
void peer_send(struct peer *peer, json_t *message);
void peer_reply(struct peer *peer, json_t *reply);

/* Answers the open request with an error. */
void peer_refuse(struct peer *peer, const char *error);

/* The JSON of the message that is being handled, for a handler that must keep a copy. */
const json_t *peer_message(const struct peer *peer);

/* A reply that is to be sent later, and is dropped if its peer has gone by then. */
struct pending_reply;
struct pending_reply *peer_defer_reply(struct peer *peer);

/* Sends the reply, whose reference it takes, and frees `pending`, which may be NULL. */
void pending_reply_send(struct pending_reply *pending, json_t *reply);

/* Whether there is a descriptor for one more agent. `most` is set to how many there can be. */
bool peer_has_room(const struct controller *controller, int *most);

/* From now on the peer is the agent of `node`, and its messages are reports. With NULLs, it is
 * hung up on once what it was sent has gone out. */
void peer_bind(struct peer *peer, struct mesh *mesh, struct node *node);

/* When anything last came from it, on the steady clock. */
int64_t peer_last_heard(const struct peer *peer);
