/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a stranger may send to either end of a connection. It must never be let in. */
#include <stdlib.h>

#include "common/wire/channel.h"

static void feed(bool server, const uint8_t *data, size_t size)
{
    struct evbuffer *in = evbuffer_new();
    struct evbuffer *out = evbuffer_new();
    struct channel *channel =
        channel_create(&(struct auth_context){.munge_socket = "/nonexistent"}, server, in, out);
    json_t *message = NULL;

    evbuffer_add(in, data, size);
    if (channel_read(channel, &message, NULL) > CHANNEL_STARVED)
        abort();
    channel_destroy(channel);
    evbuffer_free(in);
    evbuffer_free(out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    feed(true, data, size);
    feed(false, data, size);
    return 0;
}
