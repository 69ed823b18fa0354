/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/pool/outbox.h"

#include <stdlib.h>
#include <utlist.h>

#include "plugin/controller/journal.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/pool/store.h"

struct letter {
    struct letter *prev, *next;
    struct peer *peer;
    json_t *message;
    void (*send)(struct peer *peer, json_t *message);
    uint64_t flush;    /* the number of the one that it waits for */
    uint64_t position; /* the store's, when that began */
};

struct outbox {
    struct leasing *leasing;
    struct letter *letters;
    uint64_t flushes_begun;
    uint64_t flushes_done;
};

static void deliver(const struct outbox *outbox, const struct letter *letter)
{
    if (store_has_reached(outbox->leasing->store, letter->position)) {
        letter->send(letter->peer, letter->message);
        return;
    }
    json_decref(letter->message);
    if (letter->send == peer_reply)
        peer_refuse(letter->peer,
                    "the pool can store its leases neither in the state folder nor in /dev/shm on "
                    "the controller's host: make room in either, and try again");
}

static void on_written(void *arg)
{
    struct outbox *outbox = arg;

    outbox->flushes_done++;
    while (outbox->letters && outbox->letters->flush <= outbox->flushes_done) {
        struct letter *letter = outbox->letters;

        DL_DELETE(outbox->letters, letter);
        deliver(outbox, letter);
        free(letter);
    }
}

struct outbox *outbox_create(struct leasing *leasing)
{
    struct outbox *outbox = must(calloc(1, sizeof(*outbox)));

    outbox->leasing = leasing;
    return outbox;
}

static void hold(struct outbox *outbox, struct letter model)
{
    struct letter *letter = must(malloc(sizeof(*letter)));

    *letter = model;
    letter->flush = outbox->flushes_begun + 1;
    DL_APPEND(outbox->letters, letter);
}

void outbox_reply(struct outbox *outbox, struct peer *peer, json_t *reply)
{
    hold(outbox, (struct letter){.peer = peer, .message = reply, .send = peer_reply});
}

void outbox_push(struct outbox *outbox, struct peer *peer, json_t *message)
{
    hold(outbox, (struct letter){.peer = peer, .message = message, .send = peer_send});
}

void outbox_flush(struct outbox *outbox)
{
    if (!outbox->letters || outbox->letters->prev->flush <= outbox->flushes_begun)
        return;
    for (struct letter *letter = outbox->letters; letter; letter = letter->next) {
        if (letter->flush > outbox->flushes_begun)
            letter->position = store_position(outbox->leasing->store);
    }
    outbox->flushes_begun++;
    journal_flush(outbox->leasing->controller, on_written, outbox);
}

void outbox_forget(struct outbox *outbox, const struct peer *peer)
{
    struct letter *letter, *next;

    DL_FOREACH_SAFE(outbox->letters, letter, next) {
        if (letter->peer == peer) {
            DL_DELETE(outbox->letters, letter);
            json_decref(letter->message);
            free(letter);
        }
    }
}
