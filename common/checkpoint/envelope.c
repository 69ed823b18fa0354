/* SPDX-License-Identifier: MIT */
#include "common/checkpoint/envelope.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "common/checkpoint/checksum.h"

enum {
    WORD = 8,
    AT_VERSION = 8,
    AT_SIZE = 16
};

static uint64_t word_at(const char *bytes)
{
    uint64_t word;

    memcpy(&word, bytes, WORD);
    return le64toh(word);
}

void envelope_begin(struct text *out, const char *magic)
{
    text_add_bytes(out, magic, WORD);
    envelope_put(out, ENVELOPE_VERSION);
    envelope_put(out, 0);
}

void envelope_put(struct text *out, uint64_t number)
{
    text_add_bytes(out, &(uint64_t){htole64(number)}, WORD);
}

void envelope_put_string(struct text *out, const char *string)
{
    text_add_bytes(out, string, strlen(string) + 1);
}

void envelope_end(struct text *out)
{
    if (out->failed)
        return;
    memcpy(out->data + AT_SIZE, &(uint64_t){htole64(out->length + WORD)}, WORD);
    envelope_put(out, XXH3_64bits(out->data, out->length));
}

size_t envelope_size(const char head[ENVELOPE_HEAD])
{
    uint64_t size = word_at(head + AT_SIZE);

    return size >= ENVELOPE_HEAD + WORD && size <= ENVELOPE_SIZE_MAX ? size : 0;
}

int envelope_open(struct envelope *envelope, const char *magic, const char *bytes, size_t count,
                  struct error *error)
{
    if (count < ENVELOPE_HEAD || memcmp(bytes, magic, WORD) != 0 || envelope_size(bytes) != count ||
        word_at(bytes + count - WORD) != XXH3_64bits(bytes, count - WORD)) {
        return FAIL_WITH(error, EBADMSG, "its header does not match its checksum");
    }
    if (word_at(bytes + AT_VERSION) != ENVELOPE_VERSION)
        return FAIL_WITH(error, ENOTSUP,
                         "it is of format %" PRIu64 ", and this release reads format %d: use "
                         "a later slurm-mesh",
                         word_at(bytes + AT_VERSION), ENVELOPE_VERSION);
    *envelope = (struct envelope){.next = bytes + ENVELOPE_HEAD, .end = bytes + count - WORD};
    return 0;
}

uint64_t envelope_get(struct envelope *envelope, uint64_t least, uint64_t most)
{
    if (envelope->end - envelope->next >= WORD) {
        uint64_t number = word_at(envelope->next);

        envelope->next += WORD;
        if (number >= least && number <= most)
            return number;
    }
    envelope->bad = true;
    return least;
}

const char *envelope_get_string(struct envelope *envelope)
{
    const char *string = envelope->next;
    const char *end = memchr(string, '\0', (size_t)(envelope->end - string));

    if (!end) {
        envelope->bad = true;
        return "";
    }
    envelope->next = end + 1;
    return string;
}

size_t envelope_get_count(struct envelope *envelope, size_t item_size)
{
    return envelope_get(envelope, 0, (size_t)(envelope->end - envelope->next) / item_size);
}

int envelope_close(const struct envelope *envelope, struct error *error)
{
    if (!envelope->bad && envelope->next == envelope->end)
        return 0;
    return FAIL_WITH(error, EBADMSG, "its header makes no sense");
}
