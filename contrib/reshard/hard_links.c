/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/hard_links.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "contrib/reshard/member_name.h"
#include "contrib/reshard/temp_tar.h"

#define BLOCK ((size_t)64 * 1024)
#define TARGETS_FIRST 1024

/* A member that a link may point to. */
struct target {
    uint64_t hash; /* of its name */
    uint64_t offset;
};

struct hard_links {
    struct temp_tar out;
    int fd;
    const char *label;
    struct target *targets; /* sorted */
    size_t count;
    size_t capacity;
};

static uint64_t hash_of(const char *name)
{
    name = member_record_start(name);
    return XXH3_64bits(name, strlen(name));
}

static int compare(const void *left, const void *right)
{
    const struct target *a = left;
    const struct target *b = right;

    if (a->hash != b->hash)
        return a->hash < b->hash ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static int add_target(struct hard_links *links, struct target target)
{
    if (links->count == links->capacity) {
        size_t capacity = links->capacity ? 2 * links->capacity : TARGETS_FIRST;
        struct target *targets = reallocarray(links->targets, capacity, sizeof(target));

        if (!targets)
            return fault_system(links->out.fault, "index", links->label);
        links->targets = targets;
        links->capacity = capacity;
    }
    links->targets[links->count++] = target;
    return 0;
}

static int list_targets(struct hard_links *links)
{
    struct fault *fault = links->out.fault;
    struct tar *tar = tar_open(links->fd, 0, links->label, fault);
    struct archive_entry *entry;
    struct span span;
    int result = tar ? 0 : -1;

    while (result == 0 && (result = tar_next(tar, &entry, fault)) > 0) {
        result = tar_span(tar, &span, fault);
        if (result == 0 && !archive_entry_hardlink(entry))
            result = add_target(
                links, (struct target){hash_of(archive_entry_pathname(entry)), span.offset});
    }
    tar_close(tar);
    if (links->count > 0)
        qsort(links->targets, links->count, sizeof(struct target), compare);
    return result;
}

struct hard_links *hard_links_open(struct context *ctx, uint32_t input, int fd, const char *label,
                                   struct fault *fault)
{
    struct hard_links *links = calloc(1, sizeof(*links));

    if (!links) {
        fault_system(fault, "index", label);
        return NULL;
    }
    links->fd = fd;
    links->label = label;
    if (temp_tar_open(&links->out, ctx, &ctx->inputs.list[input],
                      index_place(&ctx->work, input, PLACE_LINKS).text, fault) == 0 &&
        list_targets(links) == 0)
        return links;
    hard_links_finish(links, -1);
    return NULL;
}

/* The last member with this hash before the link, or NULL. */
static const struct target *find_target(const struct hard_links *links, struct target link)
{
    size_t low = 0;

    for (size_t high = links->count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (compare(&links->targets[middle], &link) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 && links->targets[low - 1].hash == link.hash ? &links->targets[low - 1] : NULL;
}

struct tar *hard_links_follow(struct hard_links *links, struct archive_entry *link,
                              uint64_t position, struct archive_entry **target)
{
    const char *name = archive_entry_hardlink(link);
    const struct target *found = find_target(links, (struct target){hash_of(name), position});
    struct fault *fault = links->out.fault;
    struct tar *tar = found ? tar_open(links->fd, found->offset, links->label, fault) : NULL;
    int result = tar ? tar_next(tar, target, fault) : found ? -1 : 0;

    if (result > 0 && strcmp(member_record_start(archive_entry_pathname(*target)),
                             member_record_start(name)) == 0)
        return tar;
    if (result >= 0)
        fault_input(fault,
                    "%s in %s is a hard link to %s, which is no file before it: make the shard "
                    "with `tar --hard-dereference`",
                    SHOW(archive_entry_pathname(link)), SHOW(links->label), SHOW(name));
    tar_close(tar);
    return NULL;
}

static int copy_data(struct hard_links *links, struct tar *tar)
{
    char block[BLOCK];
    ssize_t count;

    while ((count = tar_read(tar, block, sizeof(block), links->out.fault)) > 0) {
        if (temp_tar_write_member(&links->out, block, (size_t)count) < 0)
            return -1;
    }
    return count < 0 ? -1 : temp_tar_end_member(&links->out);
}

int hard_links_copy(struct hard_links *links, struct archive_entry *link, uint64_t position,
                    struct span *span)
{
    struct archive_entry *target;
    struct tar *tar = hard_links_follow(links, link, position, &target);

    if (!tar)
        return -1;
    archive_entry_copy_pathname(target, archive_entry_pathname(link));
    archive_entry_set_perm(target, archive_entry_perm(link));
    archive_entry_set_mtime(target, archive_entry_mtime(link), archive_entry_mtime_nsec(link));
    archive_entry_sparse_clear(target);
    span->offset = links->out.size;

    int result = temp_tar_begin_member(&links->out, target) < 0 ? -1 : copy_data(links, tar);

    span->length = links->out.size - span->offset;
    tar_close(tar);
    return result;
}

int hard_links_finish(struct hard_links *links, int result)
{
    if (!links)
        return result;
    result = temp_tar_finish(&links->out, result);
    free(links->targets);
    free(links);
    return result;
}
