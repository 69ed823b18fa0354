/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/pool/outbox.h"

#include <stdlib.h>
#include <utlist.h>

#include "common/os/timer.h"
#include "common/text/units.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/peer.h"

#define RECORD_PATIENCE SECOND

struct letter {
    struct letter *prev, *next;
    struct peer *peer;
    json_t *message;
    void (*send)(struct peer *peer, json_t *message);
    uint64_t flush; /* the number of the one that it waits for */
};

struct outbox {
    struct controller *controller;
    struct letter *letters;
    struct event *overdue;
    uint64_t flushes_begun;
    uint64_t flushes_done;
};

static void send_up_to(struct outbox *outbox, uint64_t flush)
{
    while (outbox->letters && outbox->letters->flush <= flush) {
        struct letter *letter = outbox->letters;

        DL_DELETE(outbox->letters, letter);
        letter->send(letter->peer, letter->message);
        free(letter);
    }
    if (!outbox->letters)
        event_del(outbox->overdue);
}

static void on_overdue(evutil_socket_t fd, short what, void *arg)
{
    send_up_to(arg, UINT64_MAX);
}

static void on_written(void *arg)
{
    struct outbox *outbox = arg;

    send_up_to(outbox, ++outbox->flushes_done);
}

struct outbox *outbox_create(struct controller *controller)
{
    struct outbox *outbox = must(calloc(1, sizeof(*outbox)));

    outbox->controller = controller;
    outbox->overdue = must(evtimer_new(controller->base, on_overdue, outbox));
    return outbox;
}

static void hold(struct outbox *outbox, struct letter model)
{
    struct letter *letter = must(malloc(sizeof(*letter)));

    *letter = model;
    letter->flush = outbox->flushes_begun + 1;
    DL_APPEND(outbox->letters, letter);
    timer_arm_once(outbox->overdue, RECORD_PATIENCE);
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
    outbox->flushes_begun++;
    journal_flush(outbox->controller, on_written, outbox);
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
