/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/controller.h"

/* A peer is one authenticated connection. It is valid until the services' peer_gone. */

/* Both take the reference to their JSON, and never call back. A peer that does not read what it is
 * sent is dropped. */
void peer_send(struct peer *peer, json_t *message);
void peer_reply(struct peer *peer, json_t *reply);

/* Answers the open request with an error. */
void peer_refuse(struct peer *peer, const char *sentence);

/* A reply that is to be sent later, and is dropped if its peer has gone by then. */
struct promise;
struct promise *peer_promise(struct peer *peer);

/* Sends the reply, whose reference it takes, and frees the promise, which may be NULL. */
void promise_keep(struct promise *promise, json_t *reply);

/* Whether there is a descriptor for one more agent. `most` is set to how many there can be. */
bool peer_has_room(const struct controller *controller, int *most);

/* From now on the peer is the agent of `node`, and its messages are reports. With NULLs, it is
 * hung up on once what it was sent has gone out. */
void peer_bind(struct peer *peer, struct mesh *mesh, struct node *node);

/* When anything last came from it, on the steady clock. */
int64_t peer_last_heard(const struct peer *peer);
