/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A user's Comment, and foreign text on its way to a terminal. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/record/caption.h"
#include "common/text/harmless.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *old =
        strndup((const char *)data, size < CAPTION_COMMENT_MAX ? size : CAPTION_COMMENT_MAX);
    json_t *mesh = json_pack("{ss s{ss}}", "name", "a", "ranks", "Running", "0-3,7");
    json_t *captions = json_pack("[o]", caption_create(mesh));
    char *comment = caption_compose(old, captions, "mark");
    char clean[64];
    json_t *valid = json_string(harmless_bytes(clean, sizeof(clean), (const char *)data, size));

    if (strlen(comment) > CAPTION_COMMENT_MAX || !valid || strpbrk(clean, "\033\n\r\a"))
        abort();
    json_decref(valid);
    json_decref(captions);
    json_decref(mesh);
    free(comment);
    free(old);
    return 0;
}
