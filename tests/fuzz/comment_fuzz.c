/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A user's Comment, and foreign text on its way to a terminal. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/record/comment_entry.h"
#include "common/record/comment_text.h"
#include "common/text/sanitize.h"

static bool is_json(const char *text)
{
    json_t *parsed = json_loads(text, JSON_DECODE_ANY, NULL);

    json_decref(parsed);
    return parsed != NULL;
}

/* The user's text comes back whole, also to a later controller, and JSON stays JSON. */
static void check_comment(const char *user, const json_t *entries)
{
    struct comment_text text = {0};
    struct comment_text later = {.inherited = true};

    comment_text_read(&text, user);

    char *comment = strdup(comment_text_compose(&text, entries, "expired=0@5"));

    comment_text_read(&later, comment);
    if (strlen(comment) > COMMENT_TEXT_MAX || (is_json(user) && !is_json(comment)) ||
        (text.has_ours && strncmp(later.user, user, strlen(user)) != 0))
        abort();
    if (comment_text_read(&text, comment) != 0 ||
        strcmp(comment_text_compose(&text, NULL, NULL), user) != 0)
        abort();
    comment_text_read(&later, user);
    comment_text_clear(&later);
    comment_text_clear(&text);
    free(comment);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *user = strndup((const char *)data, size < COMMENT_TEXT_MAX ? size : COMMENT_TEXT_MAX);
    struct rankmap *statuses = rankmap_create();

    rankmap_set(statuses, 0, 3, &(struct rankvalue){.status = STATUS_RUNNING}, NULL);

    json_t *entries = json_pack("[o]", comment_entry_create("a", 0, statuses, NULL));
    char clean[64];
    json_t *valid = json_string(sanitize_bytes(clean, sizeof(clean), (const char *)data, size));

    check_comment(user, entries);
    if (!valid || strpbrk(clean, "\033\n\r\a"))
        abort();
    json_decref(valid);
    json_decref(entries);
    rankmap_destroy(statuses);
    free(user);
    return 0;
}
