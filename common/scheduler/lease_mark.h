/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A job's controller tells the scheduler plugins that the job's lease has expired by ending the
 * Comment with "mesh-lease{expired=RESTARTS@SECONDS}". If the Comment is a JSON object, this mark
 * ends the string of its last member. */
struct lease_mark {
    uint32_t restarts; /* a Comment survives a requeue */
    int64_t since;     /* on the wall clock, to the second */
    size_t offset;     /* where it starts in the Comment, with the space before it */
    size_t length;
};

struct lease_mark_word {
    char text[48];
};

/* The text between the braces. */
struct lease_mark_word lease_mark_word(uint32_t restarts, int64_t since);

/* Whether `comment`, which may be NULL, ends with a mark. */
bool lease_mark_read(struct lease_mark *mark, const char *comment);

/* Removes the mark from the Comment that it was read from. */
void lease_mark_remove(const struct lease_mark *mark, char *comment);
