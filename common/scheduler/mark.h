/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A job's controller says that the job's lease has expired by ending the Comment with a mark,
 * "mesh-lease{expired=RESTARTS@SECONDS}". In a JSON object it ends the last member's string. */
struct mark {
    uint32_t restarts; /* a Comment survives a requeue */
    int64_t since;     /* on the wall clock, to the second */
    size_t offset;     /* where it starts in the Comment, with the space before it */
    size_t length;
};

struct mark_word {
    char text[48];
};

/* What stands between the braces. */
struct mark_word mark_word(uint32_t restarts, int64_t since);

/* Whether `comment`, which may be NULL, ends with a mark. */
bool mark_read(struct mark *mark, const char *comment);

/* Takes the mark out of the Comment from which it was read. */
void mark_remove(const struct mark *mark, char *comment);
