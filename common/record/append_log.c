/* SPDX-License-Identifier: MIT */
#include "common/record/append_log.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/text/sanitize.h"
#include "common/wire/field.h"

#define LOG_MAX (512 << 20)
#define SHOWN 256

int append_log_begin(const struct record *record, const char *name, const char *entry,
                     struct error *error)
{
    return file_replace(record_path(record, name, ".jsonl").text, entry, strlen(entry), false,
                        error);
}

int append_log_add(const struct record *record, const char *name, const char *entry,
                   struct error *error)
{
    struct path path = record_path(record, name, ".jsonl");
    int fd = open(path.text, O_WRONLY | O_APPEND | O_CLOEXEC);
    bool written = fd >= 0 && file_write_all(fd, entry, strlen(entry)) == 0;

    if (fd >= 0 && close(fd) == 0 && written)
        return 0;
    return error_errno(error, "cannot write %s", SANITIZED(path.text, SHOWN));
}

void append_log_remove(const struct record *record, const char *name)
{
    unlink(record_path(record, name, ".jsonl").text);
}

json_t *append_log_read(const struct record *record, const char *name)
{
    char *text = file_read(record_path(record, name, ".jsonl").text, LOG_MAX, NULL, NULL);
    json_t *entries = json_array();

    for (const char *line = text, *end; line && (end = strchr(line, '\n')); line = end + 1) {
        json_t *entry = json_loadb(line, (size_t)(end - line), 0, NULL);

        if (field_number(entry, "version") != RECORD_VERSION) {
            json_decref(entry);
            break;
        }
        json_array_append_new(entries, entry);
    }
    free(text);
    return entries;
}
