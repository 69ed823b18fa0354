/* SPDX-License-Identifier: MIT */
#include "common/checkpoint/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/checkpoint/envelope.h"
#include "common/os/file.h"
#include "common/text/sanitize.h"

#define MARK "committed"
#define RANK_NAME "rank-%" PRIu32 "-of-%" PRIu32
#define NAME_SIZE 64

static const char *const stems[] = {
    [ENTRY_DEED] = "deed",
    [ENTRY_DRAFT] = "deed-draft",
    [ENTRY_PROBE] = "smesh-probe",
    [ENTRY_GROWTH] = "growth",
    [ENTRY_GROWTH_COPY] = "growth-copy",
    [ENTRY_BOUNDARY] = "boundary",
    [ENTRY_ASIDE] = "aside",
    [ENTRY_TRASH] = "trash",
};

static int make_with_parents(const char *path)
{
    for (size_t length = 0; path[length];) {
        length += 1 + strcspn(path + length + 1, "/");
        if (mkdir(path_format("%.*s", (int)length, path).text, 0777) < 0 && errno != EEXIST)
            return -1;
    }
    return 0;
}

static int resolve(struct folder *folder, const char *path, bool create)
{
    char absolute[PATH_MAX];
    struct stat status;

    if ((create && access(path, F_OK) < 0 && make_with_parents(path) < 0) ||
        !realpath(path, absolute) || stat(absolute, &status) < 0)
        return -1;
    errno = S_ISDIR(status.st_mode) ? ENAMETOOLONG : ENOTDIR;
    if (!S_ISDIR(status.st_mode) || strlen(absolute) >= sizeof(folder->path))
        return -1;
    memcpy(folder->path, absolute, strlen(absolute) + 1);
    return 0;
}

int folder_open(struct folder *folder, const char *path, bool create, struct error *error)
{
    if (!path || !*path)
        return REFUSE(error, "a checkpoint needs the name of a folder");
    sanitize_string(folder->shown, sizeof(folder->shown), path);
    if (strlen(path) >= sizeof(folder->path))
        return REFUSE(error, "the name of %s is longer than %zu bytes", folder->shown,
                      sizeof(folder->path) - 1);
    if (resolve(folder, path, create) < 0)
        return error_errno(error, "cannot use %s as a checkpoint folder", folder->shown);
    return 0;
}

/* Other errors are ignored: we did not create a parent that we cannot read or sync. */
int folder_sync_parents(const struct folder *folder)
{
    for (const char *slash = folder->path; slash; slash = strchr(slash + 1, '/')) {
        struct path parent = path_format("%.*s/", (int)(slash - folder->path), folder->path);

        if (file_sync_directory(parent.text) < 0 &&
            (errno == EIO || errno == ENOSPC || errno == EDQUOT))
            return -1;
    }
    return 0;
}

static void format_name(char name[NAME_SIZE], struct entry entry)
{
    if (entry.kind >= ENTRY_BOUNDARY)
        snprintf(name, NAME_SIZE, "%s-%" PRId64 ".%" PRId64, stems[entry.kind], entry.boundary,
                 entry.epoch);
    else
        snprintf(name, NAME_SIZE, "%s.%" PRId64, stems[entry.kind], entry.epoch);
}

/* A name is ours only if formatting the parsed entry gives exactly that name. */
static bool parse_name(const char *name, struct entry *entry)
{
    const char *dot = strchr(name, '.');
    const char *dash = strchr(name, '-');
    int64_t epoch = dot ? strtoll(dot + 1, NULL, 10) : 0;
    int64_t boundary = dash ? strtoll(dash + 1, NULL, 10) : 0;
    char expected[NAME_SIZE];

    if (epoch < 1 || epoch >= EPOCH_MAX)
        return false;
    for (enum entry_kind kind = ENTRY_DEED; kind <= ENTRY_TRASH; kind++) {
        *entry = (struct entry){kind, epoch, boundary};
        format_name(expected, *entry);
        if (strcmp(name, expected) == 0)
            return kind < ENTRY_BOUNDARY || boundary > 0;
    }
    return false;
}

struct entry folder_entry_of(const struct boundary *boundary)
{
    return (struct entry){ENTRY_BOUNDARY, boundary->epoch, boundary->number};
}

static struct path path_below(const struct folder *folder, struct entry entry, const char *file)
{
    char name[NAME_SIZE];

    format_name(name, entry);
    return path_format("%s/%s%s%s", folder->path, name, *file ? "/" : "", file);
}

struct path folder_path(const struct folder *folder, struct entry entry)
{
    return path_below(folder, entry, "");
}

struct path folder_rank_path(const struct folder *folder, struct entry entry, uint32_t rank,
                             uint32_t size)
{
    char name[NAME_SIZE];

    snprintf(name, sizeof(name), RANK_NAME, rank, size);
    return path_below(folder, entry, name);
}

const char *folder_relative(const struct folder *folder, const struct path *path)
{
    return path->text + strlen(folder->path) + 1;
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;

    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    if (a->epoch != b->epoch)
        return a->epoch < b->epoch ? -1 : 1;
    return (a->boundary > b->boundary) - (a->boundary < b->boundary);
}

static int is_ours(const struct dirent *name)
{
    return parse_name(name->d_name, &(struct entry){0});
}

struct entry *folder_list(const struct folder *folder, size_t *count, struct error *error)
{
    struct dirent **names = NULL;
    int found = scandir(folder->path, &names, is_ours, NULL);
    struct entry *entries = found < 0 ? NULL : calloc((size_t)found + 1, sizeof(*entries));

    if (!entries)
        error_errno(error, "cannot list %s", folder->shown);
    for (int i = 0; i < found; i++) {
        if (entries)
            parse_name(names[i]->d_name, &entries[i]);
        free(names[i]);
    }
    free(names);
    *count = entries ? (size_t)found : 0;
    if (entries)
        qsort(entries, *count, sizeof(*entries), compare_entries);
    return entries;
}

/* The size of the mesh, if `name` is that of a finished part; else 0. */
static uint32_t parse_part_name(const char *name)
{
    const char *first = strchr(name, '-');
    char expected[NAME_SIZE];

    if (!first)
        return 0;

    uint32_t rank = (uint32_t)strtoul(first + 1, NULL, 10);
    uint32_t size = (uint32_t)strtoul(strrchr(name, '-') + 1, NULL, 10);

    snprintf(expected, sizeof(expected), RANK_NAME, rank, size);
    return rank < size && size <= INT32_MAX && strcmp(name, expected) == 0 ? size : 0;
}

int64_t folder_count_parts(const struct folder *folder, struct entry entry, uint32_t *size)
{
    DIR *directory = opendir(folder_path(folder, entry).text);
    int64_t count = 0;

    if (!directory)
        return errno == ENOENT || errno == ENOTDIR ? 0 : -1;
    for (const struct dirent *name; (errno = 0, name = readdir(directory));) {
        uint32_t named = parse_part_name(name->d_name);

        if (*size == 0)
            *size = named;
        count += named > 0 && named == *size;
    }

    KEEP_ERRNO(closedir(directory));
    return errno ? -1 : count;
}

void folder_mark(const struct folder *folder, struct entry entry)
{
    struct path mark = path_below(folder, entry, MARK);

    file_close(open(mark.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
}

int folder_is_marked(const struct folder *folder, struct entry entry)
{
    if (access(path_below(folder, entry, MARK).text, F_OK) == 0)
        return 1;
    return errno == ENOENT || errno == ENOTDIR ? 0 : -1;
}

int folder_make(const struct folder *folder, struct entry entry)
{
    return mkdir(folder_path(folder, entry).text, 0777) < 0 && errno != EEXIST ? -1 : 0;
}

int folder_sync(const struct folder *folder, const struct entry *entry)
{
    if (entry && file_sync_directory(folder_path(folder, *entry).text) < 0)
        return -1;
    return file_sync_directory(folder->path);
}

static bool is_our_file(const char *name)
{
    const char *suffix = strchrnul(name, '.');
    char stem[NAME_SIZE];

    snprintf(stem, sizeof(stem), "%.*s", (int)(suffix - name), name);
    return strcmp(name, MARK) == 0 ||
           (parse_part_name(stem) > 0 && (!*suffix || strcmp(suffix, FOLDER_DRAFT_SUFFIX) == 0));
}

/* Does not follow a symbolic link. */
static DIR *open_directory(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);

    if (!directory)
        file_close(fd);
    return directory;
}

static bool contains(const char *path, bool (*is_wanted)(const char *name))
{
    DIR *directory = open_directory(path);
    bool found = false;

    if (!directory)
        return false;
    for (const struct dirent *name; !found && (name = readdir(directory));)
        found = is_wanted(name->d_name);
    closedir(directory);
    return found;
}

static bool is_part(const char *name)
{
    return parse_part_name(name) > 0;
}

bool folder_is_boundary(const struct folder *folder)
{
    return contains(folder->path, is_part);
}

static void remove_directory(const char *path)
{
    DIR *directory = open_directory(path);

    if (!directory)
        return;
    for (const struct dirent *name; (name = readdir(directory));) {
        if (is_our_file(name->d_name))
            unlinkat(dirfd(directory), name->d_name, 0);
    }
    closedir(directory);
    rmdir(path);
}

static int rename_entry(const struct folder *folder, struct entry entry, enum entry_kind kind)
{
    struct path from = folder_path(folder, entry);

    entry.kind = kind;
    return rename(from.text, folder_path(folder, entry).text) < 0 && errno != ENOENT ? -1 : 0;
}

int folder_remove(const struct folder *folder, struct entry entry)
{
    struct path path = folder_path(folder, entry);

    if (entry.kind < ENTRY_GROWTH)
        return unlink(path.text) < 0 && errno != ENOENT && errno != EISDIR ? -1 : 0;
    if (entry.kind == ENTRY_BOUNDARY) {
        if (!contains(path.text, is_our_file)) {
            rmdir(path.text);
            return 0;
        }
        if (rename_entry(folder, entry, ENTRY_TRASH) < 0)
            return -1;
        entry.kind = ENTRY_TRASH;
    }
    /* Without the sync, a power cut could bring the boundary back without its parts. */
    if (entry.kind == ENTRY_TRASH && folder_sync(folder, NULL) < 0)
        return -1;
    remove_directory(folder_path(folder, entry).text);
    return 0;
}

int folder_set_aside(const struct folder *folder, const struct boundary *boundary)
{
    return rename_entry(folder, folder_entry_of(boundary), ENTRY_ASIDE);
}

FILE *folder_open_file(const struct path *path)
{
    int fd = open(path->text, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;

    if (fd < 0)
        return NULL;
    errno = EBADMSG;

    FILE *file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? fdopen(fd, "r") : NULL;

    if (!file)
        file_close(fd);
    return file;
}

int folder_read(FILE *file, void *bytes, size_t count, struct error *error)
{
    if (fread(bytes, 1, count, file) == count)
        return 0;
    if (ferror(file))
        return error_errno(error, "it cannot be read");
    return FAIL_WITH(error, EBADMSG, "it is cut short");
}

char *folder_read_envelope(FILE *file, size_t *size, struct error *error)
{
    char head[ENVELOPE_HEAD];

    if (folder_read(file, head, sizeof(head), error) < 0)
        return NULL;

    /* An invalid head is returned as it is, and the decoder refuses it. */
    *size = envelope_size(head) ? envelope_size(head) : sizeof(head);

    char *bytes = malloc(*size);

    if (!bytes) {
        error_errno(error, "cannot hold its header");
        return NULL;
    }
    memcpy(bytes, head, sizeof(head));
    if (folder_read(file, bytes + sizeof(head), *size - sizeof(head), error) == 0)
        return bytes;
    free(bytes);
    return NULL;
}

void folder_close_file(FILE *file)
{
    if (file)
        KEEP_ERRNO(fclose(file));
}
