/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/proto/ticket.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/escape.h"

/* Fields are separated by one space. A later release may append more. */

static void put_text(struct text *out, const char *string)
{
    escape_add(out, string);
    text_add(out, " ");
}

void ticket_encode(const struct ticket *ticket, struct text *out)
{
    put_text(out, ticket->identity.cluster);
    put_text(out, ticket->name);
    put_text(out, ticket->token);
    put_text(out, ticket->master);
    put_text(out, ticket->controller);
    put_text(out, ticket->munge_socket);
    text_add(out, "%u %u %u %u %u %u %u %u %u", ticket->identity.job, ticket->identity.restarts,
             ticket->identity.uid, ticket->step, ticket->attempt, ticket->tracked, ticket->port,
             ticket->ports.low, ticket->ports.high);
}

static void take_text(char **rest, char *field, size_t size)
{
    char *word = strsep(rest, " ");

    if (word) {
        escape_undo(word);
        snprintf(field, size, "%s", word);
    }
}

static uint32_t take_number(char **rest)
{
    const char *word = strsep(rest, " ");

    return word ? (uint32_t)strtoul(word, NULL, 10) : 0;
}

int ticket_decode(struct ticket *ticket, const char *encoded)
{
    struct ticket decoded = {0};
    char *copy = strdup(encoded);
    char *rest = copy;

    take_text(&rest, decoded.identity.cluster, sizeof(decoded.identity.cluster));
    take_text(&rest, decoded.name, sizeof(decoded.name));
    take_text(&rest, decoded.token, sizeof(decoded.token));
    take_text(&rest, decoded.master, sizeof(decoded.master));
    take_text(&rest, decoded.controller, sizeof(decoded.controller));
    take_text(&rest, decoded.munge_socket, sizeof(decoded.munge_socket));
    decoded.identity.job = take_number(&rest);
    decoded.identity.restarts = take_number(&rest);
    decoded.identity.uid = take_number(&rest);
    decoded.step = take_number(&rest);
    decoded.attempt = take_number(&rest);
    decoded.tracked = take_number(&rest);
    decoded.port = (uint16_t)take_number(&rest);
    decoded.ports.low = (uint16_t)take_number(&rest);

    bool complete = rest;

    decoded.ports.high = (uint16_t)take_number(&rest);
    free(copy);
    if (complete)
        *ticket = decoded;
    return complete ? 0 : -1;
}
