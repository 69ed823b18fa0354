/* SPDX-License-Identifier: GPL-2.0-or-later */

/* The input is the body of a header. It gets a valid envelope, or nothing would pass the checksum.
 * Whatever is accepted as a manifest can be planned or refused, and reads back from its own bytes.
 */
#include <assert.h>

#include "common/checkpoint/byteplan.h"
#include "common/checkpoint/envelope.h"
#include "common/checkpoint/headers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void wrap(struct text *out, const char *magic, const uint8_t *data, size_t size)
{
    text_clear(out);
    envelope_begin(out, magic);
    text_add_bytes(out, data, size);
    envelope_end(out);
}

static void check_header(const struct part_header *header)
{
    struct byteplan_scope scope = {.boundary = header->boundary.number};
    struct text bytes = {0};
    struct part_header again;
    struct byteplan plan;

    byteplan_make(&plan, header->state_list, scope, NULL);
    byteplan_clear(&plan);
    part_header_encode(header, &bytes);
    assert(part_header_decode(&again, bytes.data, bytes.length, NULL) == 0);
    assert(state_list_compare(header->state_list, again.state_list, NULL) == 0);
    part_header_clear(&again);
    text_clear(&bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text bytes = {0};
    struct part_header header;
    struct deed deed;
    struct error error;

    deed_decode(&deed, (const char *)data, size, &error);
    deed_clear(&deed);
    wrap(&bytes, "SMESHOWN", data, size);
    deed_decode(&deed, bytes.data, bytes.length, &error);
    deed_clear(&deed);
    wrap(&bytes, "SMESHPRT", data, size);
    if (part_header_decode(&header, bytes.data, bytes.length, &error) == 0)
        check_header(&header);
    part_header_clear(&header);
    text_clear(&bytes);
    return 0;
}
