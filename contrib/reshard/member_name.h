/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the name of a file in a shard says about it: its record, its extension and its kind. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Where the record's name starts: after any leading "./". */
const char *member_record_start(const char *name);

/* Where the record's name ends and the file's extension starts: at the first dot of the base name
 * that is not a leading dot, or else at the end. */
const char *member_record_end(const char *name);

/* Whether a file is part of a sample: it has an extension, is not hidden, and is not under a name
 * like __meta__, which WebDataset reserves. */
bool member_is_in_sample(const char *name);

/* Whether macOS added the file for its own use: ._NAME, .DS_Store, or anything in __MACOSX. */
bool member_is_macos_file(const char *name);

/* How many tildes a record's name has before the number that it ends in: 2 for "a~~17". */
size_t member_count_tildes(const char *name);
