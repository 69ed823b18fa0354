/* SPDX-License-Identifier: MIT */
#include "common/checkpoint/headers.h"

#include <stdlib.h>

#include "common/checkpoint/envelope.h"
#include "common/text/sanitize.h"

#define PART_MAGIC "SMESHPRT"
#define DEED_MAGIC "SMESHOWN"

/* Every item of a list has three numbers. */
#define ITEM_SIZE 24

static void put_boundary(struct text *out, const struct boundary *boundary)
{
    envelope_put(out, (uint64_t)boundary->epoch);
    envelope_put(out, (uint64_t)boundary->number);
    envelope_put(out, boundary->size);
}

static void get_boundary(struct envelope *in, struct boundary *boundary)
{
    boundary->epoch = (int64_t)envelope_get(in, 1, EPOCH_MAX);
    boundary->number = (int64_t)envelope_get(in, 1, INT64_MAX);
    boundary->size = (uint32_t)envelope_get(in, 1, INT32_MAX);
}

static void put_layout(struct text *out, const struct state_list *state_list)
{
    envelope_put(out, state_list_count(state_list));
    for (size_t i = 0; i < state_list_count(state_list); i++) {
        const struct state *state = state_list_at(state_list, i);

        envelope_put_string(out, state->name);
        envelope_put_string(out, state->buffer);
        envelope_put_string(out, state->type);
        envelope_put(out, state->offset);
        envelope_put(out, state->size);
        envelope_put(out, state->stride);
    }
    envelope_put(out, state_list_fingerprint(state_list));
}

/* This and get_segments fail only if memory runs out. Invalid data sets `in->bad`. */
static int get_layout(struct envelope *in, struct part_header *header)
{
    header->state_list = state_list_new();
    if (!header->state_list)
        return -1;
    for (size_t left = envelope_get_count(in, ITEM_SIZE); left > 0 && !in->bad; left--) {
        struct state state;

        state.name = envelope_get_string(in);
        state.buffer = envelope_get_string(in);
        state.type = envelope_get_string(in);
        state.offset = envelope_get(in, 0, INT64_MAX);
        state.size = envelope_get(in, 0, INT64_MAX);
        state.stride = envelope_get(in, 0, INT64_MAX);
        if (state_list_add(header->state_list, &state, NULL) == 0)
            continue;
        if (errno == ENOMEM)
            return -1;
        in->bad = true;
    }
    state_list_seal(header->state_list);
    in->bad |= envelope_get(in, 0, UINT64_MAX) != state_list_fingerprint(header->state_list);
    return 0;
}

static int get_segments(struct envelope *in, struct part_header *header)
{
    int64_t reached = 0;

    header->segment_count = envelope_get_count(in, ITEM_SIZE);
    header->segments = calloc(header->segment_count + 1, sizeof(struct segment));
    if (!header->segments)
        return -1;
    for (size_t i = 0; i < header->segment_count; i++) {
        struct segment *segment = &header->segments[i];

        segment->epoch = (int64_t)envelope_get(in, 1, (uint64_t)header->boundary.epoch);
        segment->boundary = (int64_t)envelope_get(in, 1, (uint64_t)header->boundary.number);
        segment->checksum = envelope_get(in, 0, UINT64_MAX);
        in->bad |= segment->boundary <= reached;
        reached = segment->boundary;
    }

    bool grows = false;

    for (size_t i = 0; i < state_list_count(header->state_list); i++)
        grows |= state_list_at(header->state_list, i)->stride > 0;
    in->bad |= reached != (grows ? header->boundary.number : 0);
    return 0;
}

void part_header_encode(const struct part_header *header, struct text *out)
{
    envelope_begin(out, PART_MAGIC);
    put_boundary(out, &header->boundary);
    envelope_put(out, header->rank);
    envelope_put(out, (uint64_t)header->saved);
    envelope_put(out, header->label_hash);
    envelope_put_string(out, header->label);
    envelope_put(out, header->checksum);
    put_layout(out, header->state_list);
    envelope_put(out, header->segment_count);
    for (size_t i = 0; i < header->segment_count; i++) {
        envelope_put(out, (uint64_t)header->segments[i].epoch);
        envelope_put(out, (uint64_t)header->segments[i].boundary);
        envelope_put(out, header->segments[i].checksum);
    }
    envelope_end(out);
}

int part_header_decode(struct part_header *header, const char *bytes, size_t count,
                       struct error *error)
{
    struct envelope in;

    *header = (struct part_header){0};
    if (envelope_open(&in, PART_MAGIC, bytes, count, error) < 0)
        return -1;
    get_boundary(&in, &header->boundary);
    header->rank = (uint32_t)envelope_get(&in, 0, header->boundary.size - 1);
    header->saved = (int64_t)envelope_get(&in, 0, INT64_MAX);
    header->label_hash = envelope_get(&in, 0, UINT64_MAX);
    sanitize_string(header->label, sizeof(header->label), envelope_get_string(&in));
    header->checksum = envelope_get(&in, 0, UINT64_MAX);

    int result = get_layout(&in, header) < 0 || get_segments(&in, header) < 0
                     ? error_errno(error, "cannot hold its header")
                     : envelope_close(&in, error);

    if (result < 0)
        part_header_clear(header);
    return result;
}

void part_header_clear(struct part_header *header)
{
    KEEP_ERRNO(free(header->segments));
    state_list_free(header->state_list);
    *header = (struct part_header){0};
}

void deed_encode(const struct deed *deed, struct text *out)
{
    envelope_begin(out, DEED_MAGIC);
    envelope_put(out, (uint64_t)deed->epoch);
    envelope_put(out, (uint64_t)deed->token);
    envelope_put(out, deed->size);
    envelope_put(out, deed->attempt);
    envelope_put_string(out, deed->run);
    envelope_put_string(out, deed->holder);
    envelope_put(out, deed->inherited_count);
    for (size_t i = 0; i < deed->inherited_count; i++)
        put_boundary(out, &deed->inherited[i]);
    envelope_end(out);
}

int deed_decode(struct deed *deed, const char *bytes, size_t count, struct error *error)
{
    struct envelope in;

    *deed = (struct deed){0};
    if (envelope_open(&in, DEED_MAGIC, bytes, count, error) < 0)
        return -1;
    deed->epoch = (int64_t)envelope_get(&in, 1, EPOCH_MAX);
    deed->token = (int64_t)envelope_get(&in, 1, INT64_MAX);
    deed->size = (uint32_t)envelope_get(&in, 1, INT32_MAX);
    deed->attempt = (uint32_t)envelope_get(&in, 0, INT32_MAX);
    sanitize_string(deed->run, sizeof(deed->run), envelope_get_string(&in));
    sanitize_string(deed->holder, sizeof(deed->holder), envelope_get_string(&in));
    deed->inherited_count = envelope_get_count(&in, ITEM_SIZE);
    deed->inherited = calloc(deed->inherited_count + 1, sizeof(struct boundary));
    for (size_t i = 0; deed->inherited && i < deed->inherited_count; i++)
        get_boundary(&in, &deed->inherited[i]);

    int result =
        deed->inherited ? envelope_close(&in, error) : error_errno(error, "cannot hold its header");

    if (result < 0)
        deed_clear(deed);
    return result;
}

void deed_clear(struct deed *deed)
{
    KEEP_ERRNO(free(deed->inherited));
    *deed = (struct deed){0};
}
