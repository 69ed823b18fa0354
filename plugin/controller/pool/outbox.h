/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/pool/leasing.h"

/* Holds messages back until the record has caught up with them, or journal_flush gives up. No
 * client is told of a lease that the next controller would not know: if the local record lacks it
 * too, a reply becomes a refusal, and news is dropped. */
struct outbox;

struct outbox *outbox_create(struct leasing *leasing);

/* Both take the reference to their JSON, and keep the order. */
void outbox_reply(struct outbox *outbox, struct peer *peer, json_t *reply);
void outbox_push(struct outbox *outbox, struct peer *peer, json_t *message);

/* Sends what is held, once all that the journal has been given so far is written. */
void outbox_flush(struct outbox *outbox);

void outbox_forget(struct outbox *outbox, const struct peer *peer);
