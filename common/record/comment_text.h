/* SPDX-License-Identifier: MIT */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Tells the user's part of a job's Comment from ours, and puts the two together.
 *
 *     my text mesh{a:Running=0-3} mesh-lease{expired=0@5}
 *     {"project":"x","slurm-mesh":"mesh{a:Running=0-3}"}
 *
 * Ours is only what we are known to have written, so the user's text may look like anything.
 * Start from {0}, or from {.inherited = true}. */
struct comment_text {
    bool inherited; /* an earlier controller may have written it, so ours is found by its syntax */
    bool has_ours;  /* as it was last read or composed */
    char *user;     /* NULL until it has been read */
    char *last;     /* all of it, as it was last read or composed */
    json_t *words;  /* the entries and marks that we wrote lately */
};

#define COMMENT_TEXT_MAX 1024

void comment_text_clear(struct comment_text *text);

/* Reads the current Comment. Returns 1 if the user's part has changed since the last
 * call, 0 if it has not, and -1 if memory ran out. */
int comment_text_read(struct comment_text *text, const char *comment);

/* The next Comment, which `text` owns; NULL if memory ran out. It has the user's part whole, and as
 * much of the array `entries` as fits. A `mark` that is not NULL comes last, as mesh-lease{MARK},
 * and gets room before the entries do. Nothing is added to JSON that is not an object. */
const char *comment_text_compose(struct comment_text *text, const json_t *entries,
                                 const char *mark);
