/* SPDX-License-Identifier: MIT */
#pragma once

#include <event2/buffer.h>
#include <jansson.h>
#include <stdbool.h>

#include "common/text/error.h"
#include "common/wire/identity.h"

/* The authenticated, encrypted protocol of one connection. It works on buffers and does no socket
 * I/O. Each frame is a length and a body. The handshake is:
 *
 *   server: a plaintext greeting, with the version, a hash of the job and a nonce
 *   client: a munge credential that only the job's user can decode, with the greeting and a key
 *   server: an empty frame encrypted with that key, which proves that it decoded the credential
 *
 * All later frames are encrypted and numbered. Each holds a JSON object, or is an empty heartbeat.
 * The server sends first, so a client that probes ports sends nothing to an unrelated service. */
struct channel;

#define CHANNEL_FRAME_MAX (64 << 20)

/* The job and user for which both ends must authenticate. */
struct auth_context {
    struct identity identity;
    char munge_socket[108]; /* empty for munge's default */
};

/* A server's greeting goes to `out` at once. The buffers must outlive the channel. */
struct channel *channel_create(const struct auth_context *auth, bool server, struct evbuffer *in,
                               struct evbuffer *out);
void channel_destroy(struct channel *channel);

enum channel_event {
    CHANNEL_BROKEN = -1, /* disconnect; errno is EACCES if authentication failed */
    CHANNEL_NEED_INPUT,  /* more bytes are needed */
    CHANNEL_OPENED,      /* both ends are authenticated */
    CHANNEL_HEARTBEAT,
    CHANNEL_MESSAGE, /* `*message` is new, and the caller's */
};

/* Consumes frames from `in`, up to the first that produces an event. */
enum channel_event channel_read(struct channel *channel, json_t **message, struct error *error);

bool channel_is_open(const struct channel *channel);

/* Adds a frame to `out`; a heartbeat if `message` is NULL. The channel must be open. */
int channel_write(struct channel *channel, const json_t *message, struct error *error);
