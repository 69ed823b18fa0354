/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Whatever a failed rank wrote, its verdict is short and sanitized, and the tag holds none of it.
 */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/verdict/failure_set.h"
#include "common/verdict/format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *tail = strndup((const char *)data, size);
    struct failure_set *set = failure_set_create(0);
    struct text block = {0};

    failure_set_add(set, &(struct rank_exit){.node = "n1", .wait_status = 1 << 8, .tail = tail});

    struct verdict *verdict = failure_set_verdict(set);

    assert(strcmp(verdict->tag.text, "exit 1") == 0 || strcmp(verdict->tag.text, "MPI_Abort") == 0);
    assert(verdict->exit_code > 0 && verdict->exit_code < 256);
    verdict_format(verdict, "train", NULL, &block);
    assert(block.length < 4096);
    for (const char *at = text_string(&block); *at; at++)
        assert(*at == '\n' || (unsigned char)*at >= ' ');
    text_clear(&block);
    verdict_destroy(verdict);
    failure_set_destroy(set);
    free(tail);
    return 0;
}
