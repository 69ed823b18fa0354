/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The plan, the old manifest and the directory may each have millions of names, so they are matched
 * by sorting them together. */
#include "contrib/reshard/existing_files.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "contrib/reshard/manifest.h"

#define CHANGE_MARK "changes"

/* A sort item is a name, its origin, and the data noted here. */
enum origin {
    ORIGIN_PLAN,     /* the shard's number */
    ORIGIN_MANIFEST, /* its checksum */
    ORIGIN_FOLDER
};

struct search {
    struct context *ctx;
    struct sorter *sorter;
    struct work_file *list;
    uint64_t planned;
    bool adds; /* whether a planned shard is not there yet */
    struct existing_file file;
    bool is_present;
};

static int add_name(struct search *search, const char *name, enum origin origin, const void *bytes,
                    size_t count, struct fault *fault)
{
    char item[NAME_MAX + 2 + sizeof(struct checksum)];
    char *end = stpcpy(item, name) + 1;

    *end++ = (char)origin;
    end = mempcpy(end, bytes, count);
    return sorter_add(search->sorter, item, (size_t)(end - item), fault);
}

static int add_plan(struct search *search, struct fault *fault)
{
    struct work_file *shards = context_open(search->ctx, PLAN_SHARDS, fault);
    struct shard shard;
    int result = shards ? 0 : -1;

    while (result == 0 && (result = work_file_read(shards, &shard, sizeof(shard), fault)) > 0) {
        result = add_name(search, shard.name, ORIGIN_PLAN, &search->planned,
                          sizeof(search->planned), fault);
        search->planned++;
    }
    work_file_close(shards);
    return result;
}

static int add_listed(void *search, const char *name, const struct checksum *checksum,
                      struct fault *fault)
{
    return add_name(search, name, ORIGIN_MANIFEST, checksum, sizeof(*checksum), fault);
}

/* A run that was interrupted in its commit has moved the manifest aside. If that manifest is for
 * other shards, it is ignored. */
static int add_manifest(struct search *search, struct fault *fault)
{
    struct context *ctx = search->ctx;
    struct path aside = spec_aside(ctx->spec, basename(ctx->spec->manifest.text));
    const char *path = ctx->has_manifest ? ctx->spec->manifest.text : aside.text;

    if (manifest_read(path, ctx->spec, add_listed, search, fault) < 0 &&
        (ctx->has_manifest || !fault->bad_input))
        return -1;
    fault->bad_input = false;
    return 0;
}

static int add_dir(struct search *search, struct fault *fault)
{
    struct path path = shard_plan_path(search->ctx->spec, ".");
    DIR *dir = opendir(path.text);
    const struct dirent *entry;
    int result = 0;

    if (!dir) /* a dry run does not create it */
        return errno == ENOENT ? 0 : fault_system(fault, "read", path.text);
    while (result == 0 && (errno = 0, entry = readdir(dir)))
        result = add_name(search, entry->d_name, ORIGIN_FOLDER, "", 0, fault);
    if (result == 0 && errno != 0)
        result = fault_system(fault, "read", path.text);
    closedir(dir);
    return result;
}

static int list_file(struct search *search, struct fault *fault)
{
    struct existing_file *file = &search->file;
    struct context *ctx = search->ctx;
    struct path path = shard_plan_path(ctx->spec, file->name);
    struct stat status;

    if (file->shard == EXISTING_UNPLANNED && stat(path.text, &status) == 0 &&
        inputs_include(&ctx->inputs, &status))
        return fault_input(fault,
                           "the input %s would be read as part of the output: choose another "
                           "--output",
                           SHOW(path.text));
    if (search->planned == 0)
        return fault_input(fault, "the input holds no files to replace %s with: check --input",
                           SHOW(path.text));
    if (shard_plan_check_target(ctx, path.text, fault) < 0)
        return -1;
    if (lstat(path.text, &status) < 0)
        return fault_system(fault, "read", path.text);
    file->size = (uint64_t)status.st_size;
    file->changed = status.st_mtim;
    return work_file_write(search->list, file, sizeof(*file), fault);
}

static int end_name(struct search *search, struct fault *fault)
{
    const struct existing_file *file = &search->file;
    bool is_planned = file->shard != EXISTING_UNPLANNED;

    search->adds |= is_planned && !search->is_present;
    if (search->is_present &&
        (is_planned || *file->listed.text || shard_plan_resembles(search->ctx, file->name)))
        return list_file(search, fault);
    return 0;
}

static int take_item(struct search *search, const char *name, struct fault *fault)
{
    struct existing_file *file = &search->file;
    const char *origin = strchr(name, '\0') + 1;

    if (strcmp(name, file->name) != 0) {
        if (end_name(search, fault) < 0)
            return -1;
        *file = (struct existing_file){.shard = EXISTING_UNPLANNED};
        memcpy(file->name, name, strlen(name));
        search->is_present = false;
    }
    if (*origin == ORIGIN_FOLDER)
        search->is_present = true;
    else if (*origin == ORIGIN_MANIFEST)
        memcpy(&file->listed, origin + 1, sizeof(file->listed));
    else if (file->shard == EXISTING_UNPLANNED)
        memcpy(&file->shard, origin + 1, sizeof(file->shard));
    else
        return fault_input(fault, "two shards would be named %s: make the templates differ",
                           SHOW(name));
    return 0;
}

static int match_names(struct search *search, const struct sorted_runs *names, struct fault *fault)
{
    struct context *ctx = search->ctx;
    struct sorted_runs scratch = {.prefix = work_dir_path(&ctx->work, "names-merged")};
    struct merge *merge = merge_new(&scratch, SORTER_MEMORY_MIN, &ctx->progress, fault);
    const unsigned char *item;
    size_t size;

    search->list = context_create(ctx, EXISTING_LIST, fault);

    int result = merge && search->list ? merge_add(merge, names, fault) : -1;

    while (result == 0 && (result = merge_next(merge, &item, &size, fault)) > 0)
        result = take_item(search, (const char *)item, fault);
    if (result == 0)
        result = end_name(search, fault);
    merge_free(merge);
    return work_file_finish(search->list, result, fault);
}

int existing_files_find(struct context *ctx, struct fault *fault)
{
    struct sorted_runs names = {.prefix = work_dir_path(&ctx->work, "names")};
    struct search search = {.ctx = ctx,
                            .sorter = sorter_new(&names, SORTER_MEMORY_MIN, fault),
                            .file.shard = EXISTING_UNPLANNED};
    bool added = search.sorter && add_plan(&search, fault) == 0 &&
                 add_manifest(&search, fault) == 0 && add_dir(&search, fault) == 0;

    if (sorter_finish(search.sorter, added ? 0 : -1, fault) < 0 ||
        match_names(&search, &names, fault) < 0)
        return -1;
    return ctx->has_manifest && search.adds ? existing_files_note_change(ctx, fault) : 0;
}

int existing_files_visit(const struct context *ctx,
                         int (*visit)(void *arg, const struct existing_file *file,
                                      struct fault *fault),
                         void *arg, struct fault *fault)
{
    struct work_file *list = context_open(ctx, EXISTING_LIST, fault);
    struct existing_file file;
    int result = list ? 0 : -1;

    while (result == 0 && (result = work_file_read(list, &file, sizeof(file), fault)) > 0)
        result = visit(arg, &file, fault);
    work_file_close(list);
    return result;
}

int existing_files_note_change(const struct context *ctx, struct fault *fault)
{
    struct path mark = work_dir_path(&ctx->work, CHANGE_MARK);

    return work_dir_mark(mark.text) < 0 && errno != EEXIST ? fault_system(fault, "write", mark.text)
                                                           : 0;
}

int existing_files_will_change(const struct context *ctx, struct fault *fault)
{
    return work_dir_has(work_dir_path(&ctx->work, CHANGE_MARK).text, fault);
}
