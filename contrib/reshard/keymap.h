/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/text/error.h"

/* Sends records to named shards. Each line of its text is a record's name and a shard's name or
 * template, parted by a tab, a comma, a semicolon or blanks, and perhaps in double quotes. The
 * records with the same second field are a group; groups are numbered from 0 in order of name. */
struct keymap;

/* Takes over `text`, also if it fails. It fails rather than hold more than `memory` bytes. */
struct keymap *keymap_parse(char *text, size_t memory, struct error *error);
void keymap_free(struct keymap *keymap);

size_t keymap_memory(const struct keymap *keymap);

/* These accept NULL, which has no groups. A record that is not listed gets the number of groups. */
uint32_t keymap_groups(const struct keymap *keymap);
uint32_t keymap_find(struct keymap *keymap, const char *record);

/* Counts the lines that keymap_find has never found, and if there are any, describes one. It looks
 * for a line that was meant for `unlisted`, a record that is not listed, or "". Accepts NULL. */
uint64_t keymap_unused(const struct keymap *keymap, const char *unlisted, struct error *cause);

const char *keymap_template(const struct keymap *keymap, uint32_t group);
