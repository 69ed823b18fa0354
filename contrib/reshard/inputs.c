/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/inputs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/os/file.h"
#include "contrib/reshard/context.h"
#include "contrib/reshard/line.h"

#define NAMES_MAX 1000000 /* in one template */
#define ALL_NAMES_MAX 10000000
#define LIST_FILE_MAX ((uint64_t)256 * 1024 * 1024)
#define INPUT_COST 128 /* in memory, besides its path */

struct file_id {
    dev_t device;
    ino_t inode;
    size_t input;
};

/* An input in the work file. Its path follows. */
struct stored_input {
    uint64_t size;
    int64_t changed;
    uint64_t length;
};

static int64_t time_changed(const struct stat *status)
{
    return (int64_t)((uint64_t)status->st_mtim.tv_sec * 1000000000 +
                     (uint64_t)status->st_mtim.tv_nsec);
}

static int append(struct context *ctx, const char *path, struct input input, struct file_id file_id,
                  struct fault *fault)
{
    struct inputs *inputs = &ctx->inputs;
    size_t count = inputs->count;

    if (rank_limits_table_room(&ctx->limits) < INPUT_COST + strlen(path))
        return fault_input(fault, "the names of over %zu input shards do not fit: raise --memory",
                           count);
    ctx->limits.tables += INPUT_COST + strlen(path);
    if ((count & (count + 1)) == 0) {
        struct input *list = reallocarray(inputs->list, 2 * count + 1, sizeof(*list));
        struct file_id *file_ids = reallocarray(inputs->file_ids, 2 * count + 1, sizeof(*file_ids));

        inputs->list = list ? list : inputs->list;
        inputs->file_ids = file_ids ? file_ids : inputs->file_ids;
        if (!list || !file_ids)
            return fault_system(fault, "list", path);
    }
    if (!(input.path = strdup(path)))
        return fault_system(fault, "list", path);
    inputs->file_ids[count] = file_id;
    inputs->list[inputs->count++] = input;
    return 0;
}

static int add_file(struct context *ctx, const char *path, struct fault *fault)
{
    struct stat status;

    if (progress_add(&ctx->progress, 0, fault) < 0)
        return -1;
    if (stat(path, &status) < 0) {
        if (errno == EIO || errno == ESTALE)
            return fault_system(fault, "read", path);
        if (errno != ENOENT)
            return fault_input(fault, "cannot read %s: %s", SHOW(path), strerror(errno));
        context_count(ctx, "missing_shards", 1);
        return context_react(ctx, ctx->spec->missing, fault, "--missing=warn goes on without it",
                             "the input shard %s does not exist", SHOW(path));
    }
    if (S_ISDIR(status.st_mode))
        return fault_input(fault, "%s is a folder: name its shards, like --input='%s/*.tar'",
                           SHOW(path), SHOW(path));
    if (!S_ISREG(status.st_mode))
        return fault_input(fault, "%s is not a regular file: save the shard in one", SHOW(path));
    return append(
        ctx, path,
        (struct input){.size = (uint64_t)status.st_size, .changed = time_changed(&status)},
        (struct file_id){status.st_dev, status.st_ino, ctx->inputs.count}, fault);
}

/* An unreadable directory must not be mistaken for one without shards. */
static int stops_glob(const char *dir, int code)
{
    return code != ENOENT && code != ENOTDIR && strcmp(basename(dir), "lost+found") != 0;
}

/* glob treats a readdir error as the end of the directory, so the error is kept here. */
static _Thread_local int readdir_errno;

static struct dirent *read_entry(void *dir)
{
    errno = 0;

    struct dirent *entry = readdir(dir);

    if (!entry && errno != 0)
        readdir_errno = errno;
    return entry;
}

static void *open_dir(const char *path)
{
    return opendir(path);
}

static void close_dir(void *dir)
{
    closedir(dir);
}

static int add_glob(struct context *ctx, const char *pattern, struct fault *fault)
{
    glob_t found = {.gl_opendir = open_dir,
                    .gl_readdir = read_entry,
                    .gl_closedir = close_dir,
                    .gl_stat = stat,
                    .gl_lstat = lstat};
    int result = 0;

    if (!strpbrk(pattern, "*?[") || access(pattern, F_OK) == 0)
        return add_file(ctx, pattern, fault);
    if (glob(pattern, GLOB_NOCHECK | GLOB_ALTDIRFUNC, stops_glob, &found) != 0 ||
        (errno = readdir_errno) != 0)
        result = fault_system(fault, "list", pattern);
    for (size_t i = 0; result == 0 && i < found.gl_pathc; i++)
        result = add_file(ctx, found.gl_pathv[i], fault);
    globfree(&found);
    return result;
}

static int add_template(struct context *ctx, const char *template, struct fault *fault)
{
    uint64_t count;
    struct error error;

    if (access(template, F_OK) == 0)
        return add_file(ctx, template, fault);
    if (spec_check_path(template, &error) < 0 || template_count(template, &count, &error) < 0)
        return fault_input(fault, "--input=%s", error.text);
    if (count > NAMES_MAX)
        return fault_input(fault, "--input=%s has too many names: the limit is %d", SHOW(template),
                           NAMES_MAX);
    if ((ctx->inputs.named += count) > ALL_NAMES_MAX)
        return fault_input(fault, "--input has too many names in all: the limit is %d",
                           ALL_NAMES_MAX);
    for (uint64_t i = 0; i < count; i++) {
        if (add_glob(ctx, template_name(template, i).text, fault) < 0)
            return -1;
    }
    return 0;
}

static int add_list(struct context *ctx, const char *path, struct fault *fault)
{
    uint64_t room = rank_limits_table_room(&ctx->limits) / 2;
    struct error error;
    char *text = file_read_text(path, room < LIST_FILE_MAX ? room : LIST_FILE_MAX, &error);
    char *rest = text;
    int result = text ? 0 : fault_input(fault, "%s", error.text);

    while (result == 0 && rest) {
        const char *line = line_trim(strsep(&rest, "\n"));

        if (*line && *line != '#')
            result = add_template(ctx, line, fault);
    }
    free(text);
    return result;
}

static int compare_file_ids(const void *left, const void *right)
{
    const struct file_id *a = left;
    const struct file_id *b = right;

    if (a->inode != b->inode)
        return a->inode < b->inode ? -1 : 1;
    return (a->device > b->device) - (a->device < b->device);
}

int inputs_save(const struct context *ctx, struct fault *fault)
{
    struct work_file *file = context_create(ctx, "inputs", fault);
    int result = file ? 0 : -1;

    for (size_t i = 0; result == 0 && i < ctx->inputs.count; i++) {
        const struct input *input = &ctx->inputs.list[i];
        struct stored_input stored = {input->size, input->changed, strlen(input->path)};

        result = work_file_write(file, &stored, sizeof(stored), fault);
        if (result == 0)
            result = work_file_write(file, input->path, stored.length, fault);
    }
    return work_file_finish(file, result, fault);
}

/* Globs that overlap would put each of a shard's samples into the output twice. */
static int refuse_repeats(const struct inputs *inputs, struct fault *fault)
{
    for (size_t i = 1; i < inputs->count; i++) {
        const struct file_id *pair = &inputs->file_ids[i - 1];

        if (compare_file_ids(&pair[0], &pair[1]) == 0)
            return fault_input(fault, "the inputs %s and %s are the same file: name it once",
                               SHOW(inputs->list[pair[0].input].path),
                               SHOW(inputs->list[pair[1].input].path));
    }
    return 0;
}

int inputs_find(struct context *ctx, struct fault *fault)
{
    struct inputs *inputs = &ctx->inputs;
    const json_t *given;
    size_t index;

    json_array_foreach(json_object_get(ctx->spec->given, "input"), index, given) {
        const char *text = json_string_value(given);

        if ((*text == '@' ? add_list(ctx, text + 1, fault) : add_template(ctx, text, fault)) < 0)
            return -1;
    }
    if (inputs->count == 0)
        return fault_input(fault, "--input names no shard that exists: check its path");
    qsort(inputs->file_ids, inputs->count, sizeof(struct file_id), compare_file_ids);
    return refuse_repeats(inputs, fault);
}

int inputs_load(struct context *ctx, struct fault *fault)
{
    struct work_file *file = context_open(ctx, "inputs", fault);
    struct stored_input stored;
    int result = file ? 0 : -1;

    if (!file)
        error_prefix(&fault->error, "all ranks must see the output's folder, and rank %d does not",
                     ctx->rank);
    while (result == 0 && (result = work_file_read(file, &stored, sizeof(stored), fault)) > 0) {
        struct path path = {""};

        result = work_file_read_exact(file, path.text, stored.length % sizeof(path.text), fault);
        if (result == 0)
            result = append(ctx, path.text, (struct input){NULL, stored.size, stored.changed},
                            (struct file_id){0}, fault);
    }
    work_file_close(file);
    return result;
}

static int check_unchanged(const struct input *input, const struct stat *status,
                           struct fault *fault)
{
    if ((uint64_t)status->st_size == input->size && time_changed(status) == input->changed)
        return 0;
    return fault_input(fault, "%s has changed during the run: run again once nothing writes to it",
                       SHOW(input->path));
}

int inputs_open(const struct input *input, struct fault *fault)
{
    int fd = open(input->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        fault_system(fault, "read", input->path);
    else if (check_unchanged(input, &status, fault) == 0)
        return fd;
    file_close(fd);
    return -1;
}

int inputs_check_unchanged(const struct inputs *inputs, struct fault *fault)
{
    for (size_t i = 0; i < inputs->count; i++) {
        struct stat status;

        if (stat(inputs->list[i].path, &status) < 0)
            return fault_system(fault, "read", inputs->list[i].path);
        if (check_unchanged(&inputs->list[i], &status, fault) < 0)
            return -1;
    }
    return 0;
}

bool inputs_include(const struct inputs *inputs, const struct stat *file)
{
    struct file_id wanted = {.device = file->st_dev, .inode = file->st_ino};

    return bsearch(&wanted, inputs->file_ids, inputs->count, sizeof(struct file_id),
                   compare_file_ids);
}

void inputs_clear(struct inputs *inputs)
{
    for (size_t i = 0; i < inputs->count; i++)
        free(inputs->list[i].path);
    free(inputs->list);
    free(inputs->file_ids);
    *inputs = (struct inputs){0};
}
