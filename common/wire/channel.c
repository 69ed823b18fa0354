/* SPDX-License-Identifier: MIT */
#include "common/wire/channel.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "common/wire/credential.h"

/* This must never change: after an upgrade, programs of two releases meet in one job. */
#define MAGIC "smesh/1"
#define HANDSHAKE_FRAME_MAX 1024
#define TAG_SIZE crypto_aead_chacha20poly1305_IETF_ABYTES

struct greeting {
    char magic[sizeof(MAGIC)];
    unsigned char job[16];
    unsigned char nonce[24];
};

/* The payload of the credential. The greeting binds it to this job and this connection. */
struct proof {
    struct greeting greeting;
    unsigned char key[crypto_aead_chacha20poly1305_IETF_KEYBYTES];
};

struct channel {
    enum {
        AWAIT_GREETING,
        AWAIT_CREDENTIAL,
        AWAIT_WELCOME,
        OPEN
    } phase;
    bool server;
    struct auth_context auth;
    struct proof proof;
    uint64_t sent;
    uint64_t received;
    struct evbuffer *in;
    struct evbuffer *out;
};

struct nonce {
    unsigned char bytes[crypto_aead_chacha20poly1305_IETF_NPUBBYTES];
};

/* No nonce repeats under one key, and a frame that is replayed, dropped or reflected fails. */
static struct nonce make_nonce(bool from_server, uint64_t number)
{
    struct nonce nonce = {{from_server}};

    for (int i = 0; i < 8; i++)
        nonce.bytes[4 + i] = (unsigned char)(number >> 8 * i);
    return nonce;
}

static int put_frame(struct channel *channel, const void *body, size_t size)
{
    uint32_t header = htonl((uint32_t)size);

    if (evbuffer_expand(channel->out, sizeof(header) + size) < 0)
        return -1;
    evbuffer_add(channel->out, &header, sizeof(header));
    return evbuffer_add(channel->out, body, size);
}

struct channel *channel_create(const struct auth_context *auth, bool server, struct evbuffer *in,
                               struct evbuffer *out)
{
    const struct identity *identity = &auth->identity;
    struct channel *channel = sodium_init() < 0 ? NULL : malloc(sizeof(*channel));
    char job[128];

    if (!channel)
        return NULL;
    *channel = (struct channel){.phase = server ? AWAIT_CREDENTIAL : AWAIT_GREETING,
                                .server = server,
                                .auth = *auth,
                                .proof.greeting.magic = MAGIC,
                                .in = in,
                                .out = out};

    struct greeting *greeting = &channel->proof.greeting;

    snprintf(job, sizeof(job), "%s/%" PRIu32 "/%" PRIu32 "/%u", identity->cluster, identity->job,
             identity->restarts, identity->uid);
    crypto_generichash(greeting->job, sizeof(greeting->job), (unsigned char *)job, strlen(job),
                       NULL, 0);
    if (!server)
        return channel;
    randombytes_buf(greeting->nonce, sizeof(greeting->nonce));
    if (put_frame(channel, greeting, sizeof(*greeting)) == 0)
        return channel;
    free(channel);
    return NULL;
}

void channel_destroy(struct channel *channel)
{
    int saved = errno;

    if (channel)
        sodium_memzero(channel, sizeof(*channel));
    free(channel);
    errno = saved;
}

bool channel_is_open(const struct channel *channel)
{
    return channel->phase == OPEN;
}

int channel_write(struct channel *channel, const json_t *message, struct error *error)
{
    char *text = message ? json_dumps(message, JSON_COMPACT | JSON_REAL_PRECISION(14)) : strdup("");
    size_t size = text ? strlen(text) : 0;
    unsigned char *body = text ? realloc(text, size + TAG_SIZE) : NULL;
    struct nonce nonce = make_nonce(channel->server, channel->sent);
    int result = -1;

    if (body && size + TAG_SIZE <= CHANNEL_FRAME_MAX) {
        crypto_aead_chacha20poly1305_ietf_encrypt(body, NULL, body, size, NULL, 0, NULL,
                                                  nonce.bytes, channel->proof.key);
        result = put_frame(channel, body, size + TAG_SIZE);
    }
    free(body ? (void *)body : text);
    if (result < 0)
        return error_set(error, "cannot send a message of %zu bytes", size);
    channel->sent++;
    return 0;
}

static enum channel_event broken(int cause, struct error *error, const char *reason)
{
    errno = cause;
    error_set(error, "%s", reason);
    return CHANNEL_BROKEN;
}

static enum channel_event read_greeting(struct channel *channel, const unsigned char *body,
                                        size_t size, struct error *error)
{
    struct proof *proof = &channel->proof;

    if (size != sizeof(proof->greeting) ||
        memcmp(body, &proof->greeting, offsetof(struct greeting, nonce)) != 0)
        return broken(EPROTO, error, "the other end is not this job's controller");
    memcpy(&proof->greeting, body, size);
    randombytes_buf(proof->key, sizeof(proof->key));

    char *credential = credential_make(&channel->auth, proof, sizeof(*proof), error);

    if (!credential)
        return CHANNEL_BROKEN;

    int result = put_frame(channel, credential, strlen(credential) + 1);

    free(credential);
    channel->phase = AWAIT_WELCOME;
    return result < 0 ? broken(ENOMEM, error, "out of memory") : CHANNEL_NEED_INPUT;
}

static enum channel_event read_credential(struct channel *channel, const unsigned char *body,
                                          size_t size, struct error *error)
{
    struct proof proof;

    if (size == 0 || body[size - 1] != '\0')
        return broken(EPROTO, error, "the first frame is not a credential");
    if (credential_check(&channel->auth, (const char *)body, &proof, sizeof(proof), error) < 0)
        return CHANNEL_BROKEN;
    if (sodium_memcmp(&proof.greeting, &channel->proof.greeting, sizeof(proof.greeting)) != 0)
        return broken(EACCES, error, "the credential was made for another connection");
    channel->proof = proof;
    sodium_memzero(&proof, sizeof(proof));
    channel->phase = OPEN;
    return channel_write(channel, NULL, error) < 0 ? CHANNEL_BROKEN : CHANNEL_OPENED;
}

static enum channel_event read_encrypted(struct channel *channel, unsigned char *body, size_t size,
                                         json_t **message, struct error *error)
{
    struct nonce nonce = make_nonce(!channel->server, channel->received++);

    if (size < TAG_SIZE ||
        crypto_aead_chacha20poly1305_ietf_decrypt(body, NULL, NULL, body, size, NULL, 0,
                                                  nonce.bytes, channel->proof.key) != 0)
        return broken(EPROTO, error, "a frame is not authentic");
    if (channel->phase == AWAIT_WELCOME) {
        channel->phase = OPEN;
        return CHANNEL_OPENED;
    }
    if (size == TAG_SIZE)
        return CHANNEL_HEARTBEAT;
    *message = json_loadb((const char *)body, size - TAG_SIZE, 0, NULL);
    if (json_is_object(*message))
        return CHANNEL_MESSAGE;
    json_decref(*message);
    *message = NULL;
    return broken(EPROTO, error, "a frame is not a JSON object");
}

enum channel_event channel_read(struct channel *channel, json_t **message, struct error *error)
{
    enum channel_event event = CHANNEL_NEED_INPUT;
    uint32_t header;

    while (event == CHANNEL_NEED_INPUT &&
           evbuffer_copyout(channel->in, &header, sizeof(header)) == sizeof(header)) {
        size_t size = ntohl(header);

        if (size > (channel->phase == OPEN ? CHANNEL_FRAME_MAX : HANDSHAKE_FRAME_MAX))
            return broken(EPROTO, error, "a frame is too large");
        if (evbuffer_get_length(channel->in) < sizeof(header) + size)
            break;

        unsigned char *frame = evbuffer_pullup(channel->in, (ev_ssize_t)(sizeof(header) + size));

        if (!frame)
            return broken(ENOMEM, error, "out of memory");
        if (channel->phase == AWAIT_GREETING)
            event = read_greeting(channel, frame + sizeof(header), size, error);
        else if (channel->phase == AWAIT_CREDENTIAL)
            event = read_credential(channel, frame + sizeof(header), size, error);
        else
            event = read_encrypted(channel, frame + sizeof(header), size, message, error);
        evbuffer_drain(channel->in, sizeof(header) + size);
    }
    return event;
}
