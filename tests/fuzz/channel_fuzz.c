/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Sends arbitrary bytes to both ends of a channel, neither of which may ever authenticate. */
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
    if (channel_read(channel, &message, NULL) > CHANNEL_NEED_INPUT)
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
