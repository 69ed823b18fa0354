/* SPDX-License-Identifier: MIT */
#include "common/record/record.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/text/prefix.h"
#include "common/text/sanitize.h"
#include "common/text/units.h"
#include "common/wire/field.h"

#define DOCUMENT_MAX (256 << 20)
#define EVENTS_AT_ONCE 4096
#define SHOWN 256

struct path record_path(const struct record *record, const char *name, const char *suffix)
{
    return path_format("%s/%s%s", record->folder.text, name, suffix);
}

void record_open(struct record *record, const struct path *state, const char *name)
{
    snprintf(record->folder.text, sizeof(record->folder.text), "%s/%s", state->text, name);
}

int record_create(struct record *record, const struct path *state, const struct identity *identity,
                  int64_t submitted, struct error *error)
{
    char name[32];

    snprintf(name, sizeof(name), "%" PRIu32 ".%" PRIu32, identity->job, identity->restarts);
    record_open(record, state, name);

    json_t *earlier = record_load(record, "job", error);

    /* A record that cannot be read just now must not be treated as absent and overwritten. */
    if (!earlier && errno != ENOENT && errno != EBADMSG)
        return -1;

    int64_t before = earlier ? field_seconds(earlier, "submitted") : submitted;
    struct path aside;

    json_decref(earlier);
    snprintf(aside.text, sizeof(aside.text), "%s.%" PRId64, record->folder.text, before / SECOND);
    if (before != submitted && rename(record->folder.text, aside.text) < 0)
        return error_errno(error, "cannot set %s aside", SANITIZED(record->folder.text, SHOWN));
    if (mkdir(record->folder.text, 0700) < 0 && errno != EEXIST)
        return error_errno(error, "cannot make %s", SANITIZED(record->folder.text, SHOWN));
    return 0;
}

int record_create_local(struct record *record, const struct identity *identity, int64_t submitted,
                        struct error *error)
{
    const char *path = record->folder.text;
    struct stat status;

    snprintf(record->folder.text, sizeof(record->folder.text),
             RECORD_LOCAL_PREFIX "%u.%s.%" PRIu32 ".%" PRIu32 ".%" PRId64, getuid(),
             identity->cluster, identity->job, identity->restarts, submitted / SECOND);
    if ((mkdir(path, 0700) < 0 && errno != EEXIST) || lstat(path, &status) < 0)
        return error_errno(error, "cannot make %s", SANITIZED(path, SHOWN));
    if (!S_ISDIR(status.st_mode) || status.st_uid != getuid() || (status.st_mode & 077))
        return error_set(error, "%s is not a private folder of this user", SANITIZED(path, SHOWN));
    return 0;
}

bool record_is_name(const char *name)
{
    size_t digits = strspn(name, "0123456789");

    return digits > 0 && name[digits] == '.' && name[strspn(name, "0123456789.")] == '\0';
}

static int is_record(const struct dirent *entry)
{
    return record_is_name(entry->d_name);
}

/* Only a label such as 42_7 needs the record opened to be matched. */
static bool may_be(const char *folder, const char *job)
{
    return !job || strchr(job, '_') || (starts_with(folder, job) && folder[strlen(job)] == '.');
}

static bool is_labelled(const json_t *head, const char *job)
{
    return !job || !strchr(job, '_') || field_is(head, "label", job);
}

json_t *record_list(const struct path *state, const char *job)
{
    json_t *heads = json_array();
    struct dirent **entries = NULL;
    int count = scandir(state->text, &entries, is_record, versionsort);

    for (int i = 0; i < count; i++) {
        struct record record;

        record_open(&record, state, entries[i]->d_name);

        json_t *head = may_be(entries[i]->d_name, job) ? record_load(&record, "job", NULL) : NULL;
        size_t place = json_array_size(heads);

        while (place > 0 &&
               field_seconds(json_array_get(heads, place - 1), "started") >
                   field_seconds(head, "started") &&
               head)
            place--;
        if (head && is_labelled(head, job)) {
            json_object_set_new(head, "folder", json_string(entries[i]->d_name));
            json_array_insert(heads, place, head);
        }
        json_decref(head);
        free(entries[i]);
    }
    free(entries);
    return heads;
}

char *record_encode(json_t *document)
{
    json_object_set_new(document, "version", json_integer(RECORD_VERSION));
    return json_dumps(document, JSON_COMPACT | JSON_REAL_PRECISION(14));
}

int record_store(const struct record *record, const char *name, const char *json,
                 struct error *error)
{
    return file_replace(record_path(record, name, ".json").text, json, strlen(json), true, error);
}

static int sync_events(const struct record *record)
{
    int fd = open(record_path(record, "events", ".jsonl").text, O_WRONLY | O_CLOEXEC);

    if (fd < 0)
        return errno == ENOENT ? 0 : -1;

    int result = fdatasync(fd);

    return close(fd) < 0 ? -1 : result;
}

int record_commit(const struct record *record, const char *name, const char *json,
                  struct error *error)
{
    if (record_store(record, name, json, error) < 0)
        return -1;
    if (sync_events(record) < 0 || file_sync_directory(record->folder.text) < 0 ||
        (strcmp(name, "job") == 0 && file_sync_directory(record_path(record, "..", "").text) < 0))
        return error_errno(error, "cannot sync %s", SANITIZED(record->folder.text, SHOWN));
    return 0;
}

json_t *record_load(const struct record *record, const char *name, struct error *error)
{
    struct path path = record_path(record, name, ".json");
    char *text = file_read(path.text, DOCUMENT_MAX, NULL, error);

    if (!text)
        return NULL;

    json_t *document = json_loads(text, 0, NULL);
    int64_t version = field_number(document, "version");

    free(text);
    if (version == RECORD_VERSION)
        return document;
    json_decref(document);
    errno = EBADMSG;
    error_set(error, "%s %s", SANITIZED(path.text, SHOWN),
              version > RECORD_VERSION ? "is from a later slurm-mesh: read it with that one"
                                       : "is damaged");
    return NULL;
}

struct record_name record_mesh_name(uint32_t id)
{
    struct record_name name;

    snprintf(name.text, sizeof(name.text), "mesh-%" PRIu32, id);
    return name;
}

uint32_t record_mesh_count(const struct record *record)
{
    DIR *folder = opendir(record->folder.text);
    uint32_t count = 0;

    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        char *end = NULL;
        unsigned long id =
            strncmp(entry->d_name, "mesh-", 5) == 0 ? strtoul(entry->d_name + 5, &end, 10) : 0;

        if (end && strcmp(end, ".json") == 0 && id >= count && id < RANK_LIMIT)
            count = (uint32_t)id + 1;
    }
    if (folder)
        closedir(folder);
    return count;
}

int record_append(const struct record *record, const char *lines, struct error *error)
{
    struct path path = record_path(record, "events", ".jsonl");
    int fd = open(path.text, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    char last;

    /* A line that a crash cut short must not run into the next one. */
    bool torn = size > 0 && pread(fd, &last, 1, size - 1) == 1 && last != '\n';
    int result = 0;

    if (fd < 0 || file_write_all(fd, "\n", torn) < 0 ||
        file_write_all(fd, lines, strlen(lines)) < 0)
        result = error_errno(error, "cannot write %s", SANITIZED(path.text, SHOWN));
    file_close(fd);
    return result;
}

json_t *record_events(const struct record *record, int64_t *offset)
{
    FILE *file = fopen(record_path(record, "events", ".jsonl").text, "re");
    json_t *events = json_array();
    char *line = NULL;
    size_t capacity = 0;
    ssize_t length;

    if (!file)
        return events;
    fseeko(file, *offset, SEEK_SET);
    while (json_array_size(events) < EVENTS_AT_ONCE &&
           (length = getline(&line, &capacity, file)) > 0 && line[length - 1] == '\n') {
        json_t *event = json_loads(line, 0, NULL);

        if (json_is_object(event))
            json_array_append(events, event);
        json_decref(event);
        *offset += length;
    }
    free(line);
    fclose(file);
    return events;
}
