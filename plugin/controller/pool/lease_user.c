/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The list of the clients that wait for a lease or use one: see struct lease_user in pool.h. */
#include <stdlib.h>
#include <string.h>

#include <utlist.h>

#include "plugin/controller/pool/pool.h"

struct lease_user *lease_user_add(struct pool *pool, const struct lease_user *fields)
{
    struct lease_user *user = must(malloc(sizeof(*user)));

    *user = *fields;
    DL_APPEND(pool->users, user);
    return user;
}

void lease_user_remove(struct pool *pool, struct lease_user *user)
{
    struct lease_data *data = user->lease->data;

    if (data->current == user) {
        data->current = NULL;
        lease_set_changed(user->lease);
    }
    DL_DELETE(pool->users, user);
    free(user);
}

struct lease_user *lease_user_find(const struct pool *pool, const char *token)
{
    struct lease_user *user = pool->users;

    while (user && (user->done || strcmp(user->token, token) != 0))
        user = user->next;
    return user;
}

bool lease_user_must_wait(const struct lease_user *user)
{
    const struct lease_data *data = user->lease->data;

    if (*user->cancelled.text)
        return false;
    if (user->lease->state == LEASE_GRANTED)
        return user->kind == USER_BORROWER && data->current != user;
    return user->lease->state != LEASE_ENDING;
}
