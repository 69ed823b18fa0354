/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Whatever a failed rank wrote, its verdict is short and harmless, and the tag holds none of it. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/verdict/verdict.h"
#include "common/wire/field.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *tail = strndup((const char *)data, size);
    struct inquest *inquest = inquest_create(0);
    struct text block = {0};

    inquest_add(inquest, &(struct death){.node = "n1", .wait_status = 1 << 8, .tail = tail});

    json_t *verdict = inquest_verdict(inquest);

    assert(field_is(verdict, "tag", "exit 1") || field_is(verdict, "tag", "MPI_Abort"));
    assert(field_number(verdict, "exit_code") > 0 && field_number(verdict, "exit_code") < 256);
    verdict_format(verdict, "train", NULL, &block);
    assert(block.length < 4096);
    for (const char *at = text_string(&block); *at; at++)
        assert(*at == '\n' || (unsigned char)*at >= ' ');
    text_clear(&block);
    json_decref(verdict);
    inquest_destroy(inquest);
    free(tail);
    return 0;
}
