/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A job's controller says that the job's lease has expired by ending the Comment with a mark,
 * "mesh-lease{expired=RESTARTS@SECONDS}". In a JSON object it ends the last member's string. */
struct lease_mark {
    uint32_t restarts; /* a Comment survives a requeue */
    int64_t since;     /* on the wall clock, to the second */
    size_t offset;     /* where it starts in the Comment, with the space before it */
    size_t length;
};

struct lease_mark_word {
    char text[48];
};

/* What stands between the braces. */
struct lease_mark_word lease_mark_word(uint32_t restarts, int64_t since);

/* Whether `comment`, which may be NULL, ends with a mark. */
bool lease_mark_read(struct lease_mark *mark, const char *comment);

/* Takes the mark out of the Comment from which it was read. */
void lease_mark_remove(const struct lease_mark *mark, char *comment);
