/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/proto/ticket.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/escape.h"

/* The fields follow each other with one space between. A later release may add more at the end. */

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
    struct ticket read = {0};
    char *copy = strdup(encoded);
    char *rest = copy;

    take_text(&rest, read.identity.cluster, sizeof(read.identity.cluster));
    take_text(&rest, read.name, sizeof(read.name));
    take_text(&rest, read.token, sizeof(read.token));
    take_text(&rest, read.master, sizeof(read.master));
    take_text(&rest, read.controller, sizeof(read.controller));
    take_text(&rest, read.munge_socket, sizeof(read.munge_socket));
    read.identity.job = take_number(&rest);
    read.identity.restarts = take_number(&rest);
    read.identity.uid = take_number(&rest);
    read.step = take_number(&rest);
    read.attempt = take_number(&rest);
    read.tracked = take_number(&rest);
    read.port = (uint16_t)take_number(&rest);
    read.ports.low = (uint16_t)take_number(&rest);

    bool whole = rest;

    read.ports.high = (uint16_t)take_number(&rest);
    free(copy);
    if (whole)
        *ticket = read;
    return whole ? 0 : -1;
}
