/* SPDX-License-Identifier: MIT */
#include "common/record/prune.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/text/prefix.h"
#include "common/text/units.h"
#include "common/wire/field.h"

/* What job.json is called while the other files are removed. */
#define PRUNED_HEAD "job.json.smesh-pruned"

/* In `pattern`, # stands for a number. The name may have the suffix of a temporary file. */
static bool matches(const char *name, const char *pattern)
{
    for (; *pattern; pattern++) {
        size_t length = *pattern == '#' ? strspn(name, "0123456789") : *name == *pattern;

        if (length == 0)
            return false;
        name += length;
    }
    return *name == '\0' || starts_with(name, FILE_TEMP_MARK);
}

static bool is_ours(const char *name)
{
    static const char *const patterns[] = {"job.json",     "options.json", "mesh-#.json",
                                           "events.jsonl", "pool.jsonl",   "stacks-#-#.json"};

    for (size_t i = 0; i < sizeof(patterns) / sizeof(*patterns); i++) {
        if (matches(name, patterns[i]))
            return true;
    }
    return false;
}

/* Returns whether all are gone. */
static bool remove_files(DIR *folder)
{
    bool all = true;

    for (struct dirent *entry; errno = 0, (entry = readdir(folder));) {
        if (is_ours(entry->d_name) && unlinkat(dirfd(folder), entry->d_name, 0) < 0)
            all = all && (errno == ENOENT || errno == EISDIR);
    }
    return all && errno == 0;
}

void prune_record(const struct record *record)
{
    int fd = open(record->folder.text, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);

    if (!folder) {
        file_close_all(&fd, 1);
        return;
    }
    if ((renameat(fd, "job.json", fd, PRUNED_HEAD) == 0 || errno == ENOENT) &&
        remove_files(folder)) {
        unlinkat(fd, PRUNED_HEAD, 0);
        rmdir(record->folder.text);
    }
    closedir(folder);
}

/* Returns 0, or an errno. */
static int look_for(const struct record *record, const char *name)
{
    return access(record_path(record, name, "").text, F_OK) < 0 ? errno : 0;
}

static bool is_due(const struct record *record, int64_t time)
{
    struct stat status;

    if (lstat(record->folder.text, &status) < 0 || !S_ISDIR(status.st_mode) ||
        status.st_uid != getuid())
        return false;
    if (look_for(record, "job.json") == ENOENT)
        return look_for(record, PRUNED_HEAD) == 0;

    json_t *head = status.st_mtime * SECOND < time ? record_load(record, "job", NULL) : NULL;
    bool is_record = *field_text(head, "cluster") && field_number(head, "epoch") > 0;

    json_decref(head);
    return is_record;
}

void prune_records(const struct path *state, int64_t time)
{
    DIR *folder = opendir(state->text);

    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        struct record record;

        record_open(&record, state, entry->d_name);
        if (record_is_name(entry->d_name) && is_due(&record, time))
            prune_record(&record);
    }
    if (folder)
        closedir(folder);
}

void prune_local_records(int64_t time)
{
    char pattern[64];
    glob_t found;

    snprintf(pattern, sizeof(pattern), RECORD_LOCAL_PREFIX "%u.*", getuid());
    if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct record record;

        snprintf(record.folder.text, sizeof(record.folder.text), "%s", found.gl_pathv[i]);
        if (is_due(&record, time))
            prune_record(&record);
    }
    globfree(&found);
}
