/* SPDX-License-Identifier: GPL-2.0-or-later */
/* --key-map, which sends records to named shards. Each line has a record's name and a shard's name
 * or template, separated by a tab, a comma, a semicolon or blanks, and perhaps in double quotes.
 * The records with the same second field are a group; groups are numbered from 0 in order of
 * name. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/text/error.h"

struct keymap;

/* Takes ownership of `text`, even on failure. Fails if it would need more than `memory` bytes. */
struct keymap *keymap_parse(char *text, size_t memory, struct error *error);
void keymap_free(struct keymap *keymap);

size_t keymap_memory(const struct keymap *keymap);

/* These accept NULL, which has no groups. A record that is not listed gets the number of groups. */
uint32_t keymap_groups(const struct keymap *keymap);
uint32_t keymap_find(struct keymap *keymap, const char *record);

/* Counts the lines that keymap_find never matched, and describes one in `cause`, preferring a near
 * miss for `unlisted`: a record that is not in the map, or "". Accepts NULL. */
uint64_t keymap_unused(const struct keymap *keymap, const char *unlisted, struct error *cause);

const char *keymap_template(const struct keymap *keymap, uint32_t group);
