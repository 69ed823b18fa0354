/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/work_dir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "common/os/clock.h"
#include "common/os/file.h"

#define REMOVE_TRIES 3
#define POLL_MILLISECONDS 20

/* Both are well within the default of --mesh-grace. */
#define RANK_0_TIMEOUT (2 * SECOND)
#define OTHER_RANKS_TIMEOUT (3 * SECOND)

/* Turns "a/b/" into "a/", and that into "". */
static void cut_last_dir(struct path *dir)
{
    char *slash = memrchr(dir->text, '/', strlen(dir->text) - 1);

    *(slash ? slash + 1 : dir->text) = '\0';
}

/* A dry run creates no output directory, and works in the nearest one that exists. */
static struct path nearest_existing(struct path dir)
{
    while (*dir.text && access(dir.text, F_OK) < 0)
        cut_last_dir(&dir);
    return dir;
}

void work_dir_locate(struct work_dir *work, const struct spec *spec, const char *run, int attempt)
{
    char *text = work->path.text;

    work->lock = -1;
    work->exclusive = !spec->dry_run;
    work->parent = spec->dry_run ? nearest_existing(spec->dir) : spec->dir;
    if (*work->parent.text == '\0')
        work->parent = (struct path){"./"};
    snprintf(text, PATH_MAX, "%s.%s.%s.", work->parent.text, spec->stem.text,
             spec->dry_run ? "dry-run" : "work");
    work->output_length = strlen(text);
    snprintf(text + work->output_length, PATH_MAX - work->output_length, "%016" PRIx64 ".",
             run ? XXH3_64bits(run, strlen(run)) : (uint64_t)clock_wall() * 1000 + getpid());
    work->run_length = strlen(text);
    snprintf(text + work->run_length, PATH_MAX - work->run_length, "%d", attempt);
}

struct path work_dir_path(const struct work_dir *work, const char *format, ...)
{
    char name[NAME_MAX + 1];
    va_list args;

    va_start(args, format);
    vsnprintf(name, sizeof(name), format, args);
    va_end(args);
    return path_format("%s/%s", work->path.text, name);
}

int work_dir_mark(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    return fd < 0 ? -1 : close(fd);
}

int work_dir_has(const char *path, struct fault *fault)
{
    struct stat status;

    if (lstat(path, &status) == 0)
        return 1;
    return errno == ENOENT ? 0 : fault_system(fault, "read", path);
}

int work_dir_publish(const char *draft, const char *path, struct fault *fault)
{
    if (renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EEXIST && errno != EINVAL && errno != ENOSYS)
        return fault_system(fault, "write", path);

    /* NFS and Lustre do not know the flag. */
    int is_taken = work_dir_has(path, fault);

    if (is_taken > 0)
        return fault_input(fault, "%s has appeared during the run: move it away, and run again",
                           SHOW(path));
    if (is_taken == 0 && rename(draft, path) < 0)
        return fault_system(fault, "write", path);
    return is_taken;
}

/* Retries, since a late rank may add a file meanwhile. */
void work_dir_remove(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);

    for (int i = 0; dir && i < REMOVE_TRIES; i++) {
        rewinddir(dir);
        for (const struct dirent *entry; (entry = readdir(dir));)
            unlinkat(fd, entry->d_name, 0);
        if (rmdir(path) == 0 || errno != ENOTEMPTY)
            break;
    }
    if (dir)
        closedir(dir);
    else
        file_close(fd);
}

static bool is_locked(const char *dir)
{
    int fd = open(path_format("%s/lock", dir).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool locked = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;

    file_close(fd);
    return locked;
}

/* Whether a path is a work directory for this output: it ends in a run and an attempt. */
static bool is_work_dir(const struct work_dir *work, const char *path)
{
    int end = 0;

    if (strncmp(path, work->path.text, work->output_length) != 0)
        return false;
    (void)!sscanf(path + work->output_length, "%*16[0-9a-f].%*[0-9]%n", &end);
    return end > 0 && path[work->output_length + (size_t)end] == '\0';
}

/* The lock of an earlier attempt does not count: a lost node may hold it for long. */
static int remove_stale_dir(const struct work_dir *work, const char *name, struct fault *fault)
{
    struct path path = path_format("%s%s", work->parent.text, name);

    if (!is_work_dir(work, path.text) || strcmp(path.text, work->path.text) == 0)
        return 0;
    if (strncmp(path.text, work->path.text, work->run_length) == 0 || !is_locked(path.text))
        work_dir_remove(path.text);
    else if (work->exclusive)
        return error_set(&fault->error,
                         "another reshard is writing this output, by way of %s: wait for it, or "
                         "choose another --output",
                         SHOW(path.text));
    return 0;
}

static int remove_stale_dirs(const struct work_dir *work, struct fault *fault)
{
    DIR *parent = opendir(work->parent.text);
    int result = 0;

    if (!parent)
        return fault_system(fault, "read", work->parent.text);
    for (const struct dirent *entry; result == 0 && (entry = readdir(parent));)
        result = remove_stale_dir(work, entry->d_name, fault);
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

int work_dir_create(struct work_dir *work, struct fault *fault)
{
    if (make_parents(work->parent, fault) < 0)
        return -1;
    if (mkdir(work->path.text, 0700) < 0)
        return fault_system(fault, "write in", work->parent.text);
    work->lock = open(work_dir_path(work, "lock").text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (work->lock < 0)
        return fault_system(fault, "write in", work->path.text);
    flock(work->lock, LOCK_EX); /* a file system without locks must work too */
    return remove_stale_dirs(work, fault);
}

/* This run or a failed one may have created any of the directories, but none that we cannot
 * open. */
int work_dir_sync_output(const struct work_dir *work, struct fault *fault)
{
    struct path path = work->parent;

    if (file_sync_directory(path.text) < 0)
        return fault_system(fault, "sync", path.text);
    while (*path.text && strcmp(path.text, "/") != 0) {
        cut_last_dir(&path);
        if (file_sync_directory(*path.text ? path.text : ".") < 0 && errno != EACCES &&
            errno != EROFS)
            return fault_system(fault, "sync", *path.text ? path.text : ".");
    }
    return 0;
}

static struct path exit_marker(const struct work_dir *work, int rank)
{
    return work_dir_path(work, "ended.%d", rank);
}

void work_dir_leave(struct work_dir *work, int rank, int size)
{
    int64_t deadline = clock_steady() + (rank == 0 ? RANK_0_TIMEOUT : OTHER_RANKS_TIMEOUT);

    file_close(work->lock);
    work->lock = -1;
    work_dir_mark(exit_marker(work, rank).text);
    for (int ended = 0;
         ended < size && access(work->path.text, F_OK) == 0 && clock_steady() < deadline;) {
        if (rank == 0 && access(exit_marker(work, ended).text, F_OK) == 0)
            ended++;
        else
            poll(NULL, 0, POLL_MILLISECONDS);
    }
    work_dir_remove(work->path.text);
}
