/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/record/record.h"

/* An append log is NAME.jsonl in a record, for a document that changes too often to be replaced
 * each time. Its first entry is the whole document, and each later one a change. An entry is what
 * record_encode makes, and a newline. */

/* Replaces the log by one with this entry alone. */
int append_log_begin(const struct record *record, const char *name, const char *entry,
                     struct error *error);

/* Adds an entry. After a failure or a crash the last may be torn, so call append_log_begin next. */
int append_log_add(const struct record *record, const char *name, const char *entry,
                   struct error *error);

void append_log_remove(const struct record *record, const char *name);

/* A new array of the entries before the first that is torn, damaged or of another version. */
json_t *append_log_read(const struct record *record, const char *name);
