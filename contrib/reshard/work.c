/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/work.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "common/os/clock.h"
#include "common/os/file.h"

#define REMOVE_TRIES 3

/* Turns "a/b/" into "a/", and that into "". */
static void cut_last_folder(struct path *folder)
{
    char *slash = memrchr(folder->text, '/', strlen(folder->text) - 1);

    *(slash ? slash + 1 : folder->text) = '\0';
}

/* A dry run creates no output directory, and works in the nearest one that exists. */
static struct path nearest_existing(struct path folder)
{
    while (*folder.text && access(folder.text, F_OK) < 0)
        cut_last_folder(&folder);
    return folder;
}

void work_locate(struct work *work, const struct spec *spec, const char *run, int attempt)
{
    char *text = work->folder.text;

    work->lock = -1;
    work->exclusive = !spec->dry_run;
    work->parent = spec->dry_run ? nearest_existing(spec->folder) : spec->folder;
    if (*work->parent.text == '\0')
        work->parent = (struct path){"./"};
    snprintf(text, PATH_MAX, "%s.%s.%s.", work->parent.text, spec->stem.text,
             spec->dry_run ? "dry-run" : "work");
    work->kind_length = strlen(text);
    snprintf(text + work->kind_length, PATH_MAX - work->kind_length, "%016" PRIx64 ".",
             run ? XXH3_64bits(run, strlen(run)) : (uint64_t)clock_wall() * 1000 + getpid());
    work->run_length = strlen(text);
    snprintf(text + work->run_length, PATH_MAX - work->run_length, "%d", attempt);
}

struct path work_path(const struct work *work, const char *format, ...)
{
    struct path path;
    char name[NAME_MAX + 1];
    va_list args;

    va_start(args, format);
    vsnprintf(name, sizeof(name), format, args);
    va_end(args);
    snprintf(path.text, sizeof(path.text), "%s/%s", work->folder.text, name);
    return path;
}

int work_mark(const struct path *path)
{
    int fd = open(path->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    return fd < 0 ? -1 : close(fd);
}

int work_has(const struct path *path, struct fault *fault)
{
    struct stat status;

    if (lstat(path->text, &status) == 0)
        return 1;
    return errno == ENOENT ? 0 : fault_system(fault, "read", path->text);
}

int work_publish(const struct path *draft, const struct path *path, struct fault *fault)
{
    if (renameat2(AT_FDCWD, draft->text, AT_FDCWD, path->text, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EEXIST && errno != EINVAL && errno != ENOSYS)
        return fault_system(fault, "write", path->text);

    /* NFS and Lustre do not know the flag. */
    int is_taken = work_has(path, fault);

    if (is_taken > 0)
        return fault_input(fault, "%s has appeared during the run: move it away, and run again",
                           SHOW(path->text));
    if (is_taken == 0 && rename(draft->text, path->text) < 0)
        return fault_system(fault, "write", path->text);
    return is_taken;
}

/* Retries, since a late rank may add a file meanwhile. */
void work_remove_folder(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);

    for (int i = 0; folder && i < REMOVE_TRIES; i++) {
        rewinddir(folder);
        for (const struct dirent *entry; (entry = readdir(folder));)
            unlinkat(fd, entry->d_name, 0);
        if (rmdir(path) == 0 || errno != ENOTEMPTY)
            break;
    }
    if (folder)
        closedir(folder);
    else if (fd >= 0)
        close(fd);
}

static bool is_locked(const char *folder)
{
    struct path path;

    snprintf(path.text, sizeof(path.text), "%s/lock", folder);

    int fd = open(path.text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool locked = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;

    if (fd >= 0)
        close(fd);
    return locked;
}

/* Whether a path is a work directory for this output: it ends in a run and an attempt. */
static bool is_work_folder(const struct work *work, const char *path)
{
    int end = 0;

    if (strncmp(path, work->folder.text, work->kind_length) != 0)
        return false;
    (void)!sscanf(path + work->kind_length, "%*16[0-9a-f].%*[0-9]%n", &end);
    return end > 0 && path[work->kind_length + (size_t)end] == '\0';
}

/* The lock of an earlier attempt does not count: a lost node may hold it for long. */
static int clear_neighbour(const struct work *work, const char *name, struct fault *fault)
{
    struct path path;

    snprintf(path.text, sizeof(path.text), "%s%s", work->parent.text, name);
    if (!is_work_folder(work, path.text) || strcmp(path.text, work->folder.text) == 0)
        return 0;
    if (strncmp(path.text, work->folder.text, work->run_length) == 0 || !is_locked(path.text))
        work_remove_folder(path.text);
    else if (work->exclusive)
        return error_set(&fault->error,
                         "another reshard is writing this output, by way of %s: wait for it, or "
                         "choose another --output",
                         SHOW(path.text));
    return 0;
}

static int clear_neighbours(const struct work *work, struct fault *fault)
{
    DIR *parent = opendir(work->parent.text);
    int result = 0;

    if (!parent)
        return fault_system(fault, "read", work->parent.text);
    for (const struct dirent *entry; result == 0 && (entry = readdir(parent));)
        result = clear_neighbour(work, entry->d_name, fault);
    closedir(parent);
    return result;
}

static int make_parents(struct path path, struct fault *fault)
{
    for (char *slash = path.text; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(path.text, F_OK) < 0 && mkdir(path.text, 0777) < 0 && errno != EEXIST)
            return fault_system(fault, "make the folder", path.text);
        *slash = '/';
    }
    return 0;
}

int work_make(struct work *work, struct fault *fault)
{
    if (make_parents(work->parent, fault) < 0)
        return -1;
    if (mkdir(work->folder.text, 0700) < 0)
        return fault_system(fault, "write in", work->parent.text);
    work->lock = open(work_path(work, "lock").text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (work->lock < 0)
        return fault_system(fault, "write in", work->folder.text);
    flock(work->lock, LOCK_EX); /* a file system without locks must work too */
    return clear_neighbours(work, fault);
}

/* This run or a failed one may have created any of the directories, but none that we cannot
 * open. */
int work_sync_output(const struct work *work, struct fault *fault)
{
    struct path path = work->parent;

    if (file_sync_folder(path.text) < 0)
        return fault_system(fault, "sync", path.text);
    while (*path.text && strcmp(path.text, "/") != 0) {
        cut_last_folder(&path);
        if (file_sync_folder(*path.text ? path.text : ".") < 0 && errno != EACCES && errno != EROFS)
            return fault_system(fault, "sync", *path.text ? path.text : ".");
    }
    return 0;
}

void work_unlock(struct work *work)
{
    if (work->lock >= 0)
        close(work->lock);
    work->lock = -1;
}
