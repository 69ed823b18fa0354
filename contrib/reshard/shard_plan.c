/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/shard_plan.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "common/text/units.h"
#include "contrib/reshard/pack.h"

#define PROBES 16
#define PROBE_SIZE ((uint64_t)512 * 1024)
#define PROBED_MAX ((uint64_t)64 * 1024 * 1024) /* reached only where records are huge */

/* The shard names for one group of records. */
struct naming {
    struct path template;
    uint64_t count;
    uint64_t used;
    bool takes_all; /* a plain name in the key map, whose shard has no limit of size */
};

struct cutter {
    struct context *ctx;
    double ratio;
    uint64_t capacity; /* of a shard, in bytes of plain tar */
    struct work_file *shards;
    uint32_t group;
    struct naming naming;
    struct slice slice;
    uint64_t count;
};

struct path shard_plan_path(const struct spec *spec, const char *name)
{
    return path_format("%s%s", spec->dir.text, name);
}

struct path shard_plan_draft(const struct context *ctx, uint64_t number)
{
    return work_dir_path(&ctx->work, "draft.%" PRIu64, number);
}

struct path shard_plan_kept(const struct context *ctx, uint64_t number)
{
    return work_dir_path(&ctx->work, "kept.%" PRIu64, number);
}

/* Other tools number their shards by "%06d", which we would take as a literal name. */
static bool has_printf_number(const char *template)
{
    const char *percent = strchr(template, '%');

    return percent && percent[1 + strspn(percent + 1, "0123456789")] == 'd';
}

static int find_naming(const struct context *ctx, uint32_t group, struct naming *naming,
                       struct fault *fault)
{
    const struct spec *spec = ctx->spec;
    bool mapped = group < keymap_groups(ctx->keymap);
    const char *template = mapped ? keymap_template(ctx->keymap, group) : spec->template;
    enum format format;
    const char *suffix =
        format_suffix(template, &format) ? "" : format_suffix(spec->output, &format);

    if (has_printf_number(template))
        return fault_input(fault, "%s is not a template: write a range like {000000..999999}",
                           SHOW(template));
    if (format != spec->format)
        return fault_input(fault,
                           "%s in the key map is not of the format of --output: end it in %s",
                           SHOW(template), format_suffix(spec->output, &format));
    *naming = (struct naming){.takes_all = mapped && !strchr(template, '{')};
    naming->template = path_format("%s%s", template, suffix);
    return template_count(naming->template.text, &naming->count, &fault->error);
}

static bool is_same_file(const char *path, const struct stat *file)
{
    struct stat status;

    return path && stat(path, &status) == 0 && status.st_dev == file->st_dev &&
           status.st_ino == file->st_ino;
}

int shard_plan_check_target(const struct context *ctx, const char *path, struct fault *fault)
{
    struct stat status;

    if (stat(path, &status) < 0) {
        if (errno != ENOENT && errno != ENOTDIR)
            return fault_system(fault, "read", path);
    } else if (inputs_include(&ctx->inputs, &status) || is_same_file(ctx->spec->key_map, &status) ||
               is_same_file(ctx->spec_path, &status)) {
        return fault_input(fault, "the output %s would overwrite input: choose another --output",
                           SHOW(path));
    }
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return fault_input(fault, "the output %s exists, and is no regular file: move it away",
                           SHOW(path));
    return 0;
}

bool shard_plan_resembles(const struct context *ctx, const char *name)
{
    uint32_t groups = keymap_groups(ctx->keymap);
    struct fault fault = {0};
    struct naming naming;

    for (uint32_t group = 0; group < groups; group++) {
        const char *template = keymap_template(ctx->keymap, group);

        if (strncmp(template, name, strcspn(template, "{")) == 0 &&
            find_naming(ctx, group, &naming, &fault) == 0 &&
            template_resembles(naming.template.text, name))
            return true;
    }
    return template_resembles(ctx->spec->template, name);
}

int shard_plan_check_names(const struct context *ctx, struct fault *fault)
{
    struct naming naming;

    for (uint32_t group = 0; group <= keymap_groups(ctx->keymap); group++) {
        if (find_naming(ctx, group, &naming, fault) < 0)
            return -1;
    }
    if (!ctx->keymap &&
        shard_plan_check_target(ctx, template_name(ctx->spec->output, 0).text, fault) < 0)
        return -1;
    return shard_plan_check_target(ctx, ctx->spec->manifest.text, fault);
}

/* Once the template has run out of names, only counts shards, so that the error can say how many
 * are needed. */
static int end_shard(struct cutter *cutter, struct fault *fault)
{
    struct naming *naming = &cutter->naming;
    struct shard shard = {.slice = cutter->slice};

    cutter->slice = (struct slice){.first = shard.slice.first + shard.slice.pieces};
    if (shard.slice.records == 0 || naming->used++ >= naming->count)
        return 0;

    struct path name = template_name(naming->template.text, naming->used - 1);
    size_t length = strlen(name.text);

    if (length > NAME_MAX)
        return fault_input(fault, "the name %s is too long: the limit is %d bytes", SHOW(name.text),
                           NAME_MAX);
    memcpy(shard.name, name.text, length);
    shard.estimate = (uint64_t)((double)(shard.slice.size + TAR_END_SIZE) * cutter->ratio);
    cutter->count++;
    return work_file_write(cutter->shards, &shard, sizeof(shard), fault);
}

static int end_group(struct cutter *cutter, struct fault *fault)
{
    const struct naming *naming = &cutter->naming;
    const struct spec *spec = cutter->ctx->spec;

    if (end_shard(cutter, fault) < 0)
        return -1;
    if (naming->used > naming->count)
        return fault_input(fault,
                           "%s has too few names: %" PRIu64 ", for %" PRIu64 " shards of %s; write "
                           "a wider range like {0000..9999}, or raise --shard-size",
                           SHOW(naming->template.text), naming->count, naming->used,
                           size_format(spec->shard_size).text);
    return 0;
}

static int begin_record(struct cutter *cutter, const struct piece *piece, struct fault *fault)
{
    struct slice *slice = &cutter->slice;

    if (slice->records == 0 || piece->group != cutter->group) {
        if (end_group(cutter, fault) < 0 ||
            find_naming(cutter->ctx, piece->group, &cutter->naming, fault) < 0)
            return -1;
        cutter->group = piece->group;
    } else if (!cutter->naming.takes_all &&
               slice->size + piece->record_size + TAR_END_SIZE > cutter->capacity &&
               end_shard(cutter, fault) < 0) {
        return -1;
    }
    slice->records++;
    slice->samples += piece->is_sample;
    slice->size += piece->record_size;
    return progress_add(&cutter->ctx->progress, 0, fault);
}

static int cut_pieces(struct cutter *cutter, struct fault *fault)
{
    struct work_file *pieces = context_open(cutter->ctx, PLAN_PIECES, fault);
    struct piece piece;
    int result = pieces ? 0 : -1;

    while (result == 0 && (result = work_file_read(pieces, &piece, sizeof(piece), fault)) > 0) {
        result = piece.record_size > 0 ? begin_record(cutter, &piece, fault) : 0;
        cutter->slice.pieces++;
    }
    work_file_close(pieces);
    return result < 0 ? -1 : end_group(cutter, fault);
}

struct ratio_probe {
    struct context *ctx;
    struct slice_reader *reader;
    struct slice slice; /* the records that are being collected */
    uint64_t plain;
    uint64_t packed;
};

static int compress_probe(struct ratio_probe *probe, struct fault *fault)
{
    struct shard_result result;

    if (probe->slice.pieces == 0)
        return 0;
    if (pack(probe->reader, &probe->slice, probe->ctx->spec->format, NULL, &result, fault) < 0)
        return -1;
    probe->plain += probe->slice.size + TAR_END_SIZE;
    probe->packed += result.size;
    probe->slice = (struct slice){0};
    return 0;
}

/* Compresses the records that reach into each of some evenly spaced windows. */
static int compress_probes(struct ratio_probe *probe, struct work_file *pieces, uint64_t size,
                           struct fault *fault)
{
    uint64_t shard_size = probe->ctx->spec->shard_size;
    uint64_t window = shard_size < PROBE_SIZE / 4 ? 4 * shard_size : PROBE_SIZE;
    uint64_t stride = (size / PROBES > window ? size / PROBES : window) + 1;
    struct slice *slice = &probe->slice;
    uint64_t offset = 0;
    uint64_t due = 0;
    struct piece piece;
    int result = 0;

    for (uint64_t i = 0; probe->plain < PROBED_MAX &&
                         (result = work_file_read(pieces, &piece, sizeof(piece), fault)) > 0;
         i++) {
        if (piece.record_size > 0 && slice->size >= window && compress_probe(probe, fault) < 0)
            return -1;
        offset += piece.record_size;
        if (slice->pieces == 0) {
            if (piece.record_size == 0 || offset <= due)
                continue;
            slice->first = i;
            due = (offset / stride + 1) * stride;
        }
        slice->pieces++;
        slice->size += piece.record_size;
    }
    return result < 0 ? -1 : compress_probe(probe, fault);
}

/* The output's size on disk for each byte of plain tar, from compressing some of the pieces,
 * which add up to `size` bytes. It does not depend on the ranks, threads or memory. */
static int measure_ratio(struct context *ctx, uint64_t size, double *ratio, struct fault *fault)
{
    *ratio = 1;
    if (ctx->spec->format == FORMAT_TAR || size == 0)
        return 0;

    struct ratio_probe probe = {.ctx = ctx, .reader = slice_reader_new(ctx, 1, fault)};
    struct work_file *pieces = context_open(ctx, PLAN_PIECES, fault);
    int result = probe.reader && pieces ? compress_probes(&probe, pieces, size, fault) : -1;

    if (probe.plain > 0)
        *ratio = (double)probe.packed / (double)probe.plain;
    work_file_close(pieces);
    slice_reader_free(probe.reader);
    return result;
}

int shard_plan_cut(struct context *ctx, uint64_t size, struct fault *fault)
{
    struct cutter cutter = {.ctx = ctx};

    if (measure_ratio(ctx, size, &cutter.ratio, fault) < 0)
        return -1;

    double capacity = (double)ctx->spec->shard_size / cutter.ratio;

    cutter.capacity = capacity < (double)SIZE_MAX_BYTES ? (uint64_t)capacity : SIZE_MAX_BYTES;
    cutter.shards = context_create(ctx, PLAN_SHARDS, fault);

    int result = cutter.shards ? cut_pieces(&cutter, fault) : -1;

    context_count(ctx, "shards", cutter.count);
    json_object_set_new(ctx->counts, "ratio", json_real(cutter.ratio));
    return work_file_finish(cutter.shards, result, fault);
}
