/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/plan.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "common/text/units.h"
#include "contrib/reshard/ratio.h"
#include "contrib/reshard/spool.h"

/* The shard names for one group of records. */
struct naming {
    struct path template;
    uint64_t count;
    uint64_t used;
    bool takes_all; /* a plain name in the key map, whose shard has no limit of size */
};

struct cutter {
    struct job *job;
    double ratio;
    uint64_t capacity; /* of a shard, in bytes of plain tar */
    struct spool *shards;
    uint32_t group;
    struct naming naming;
    struct slice slice;
    uint64_t count;
};

struct path plan_path(const struct spec *spec, const char *name)
{
    struct path path;

    snprintf(path.text, sizeof(path.text), "%s%s", spec->folder.text, name);
    return path;
}

struct path plan_draft(const struct job *job, uint64_t number)
{
    return work_path(&job->work, "draft.%" PRIu64, number);
}

struct path plan_kept(const struct job *job, uint64_t number)
{
    return work_path(&job->work, "kept.%" PRIu64, number);
}

/* Other tools number their shards by "%06d", which we would take as a literal name. */
static bool has_printf_number(const char *template)
{
    const char *percent = strchr(template, '%');

    return percent && percent[1 + strspn(percent + 1, "0123456789")] == 'd';
}

static int find_naming(const struct job *job, uint32_t group, struct naming *naming,
                       struct fault *fault)
{
    const struct spec *spec = job->spec;
    bool mapped = group < keymap_groups(job->keymap);
    const char *template = mapped ? keymap_template(job->keymap, group) : spec->template;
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
    snprintf(naming->template.text, sizeof(naming->template.text), "%s%s", template, suffix);
    return template_count(naming->template.text, &naming->count, &fault->error);
}

static bool is_same_file(const char *path, const struct stat *file)
{
    struct stat status;

    return path && stat(path, &status) == 0 && status.st_dev == file->st_dev &&
           status.st_ino == file->st_ino;
}

int plan_check_target(const struct job *job, const char *path, struct fault *fault)
{
    struct stat status;

    if (stat(path, &status) < 0) {
        if (errno != ENOENT && errno != ENOTDIR)
            return fault_system(fault, "read", path);
    } else if (inputs_include(&job->inputs, &status) || is_same_file(job->spec->key_map, &status) ||
               is_same_file(job->spec_path, &status)) {
        return fault_input(fault, "the output %s would overwrite input: choose another --output",
                           SHOW(path));
    }
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return fault_input(fault, "the output %s exists, and is no regular file: move it away",
                           SHOW(path));
    return 0;
}

bool plan_resembles(const struct job *job, const char *name)
{
    uint32_t groups = keymap_groups(job->keymap);
    struct fault fault = {0};
    struct naming naming;

    for (uint32_t group = 0; group < groups; group++) {
        const char *template = keymap_template(job->keymap, group);

        if (strncmp(template, name, strcspn(template, "{")) == 0 &&
            find_naming(job, group, &naming, &fault) == 0 &&
            template_resembles(naming.template.text, name))
            return true;
    }
    return template_resembles(job->spec->template, name);
}

int plan_foresee(const struct job *job, struct fault *fault)
{
    struct naming naming;

    for (uint32_t group = 0; group <= keymap_groups(job->keymap); group++) {
        if (find_naming(job, group, &naming, fault) < 0)
            return -1;
    }
    if (!job->keymap && plan_check_target(job, template_name(job->spec->output, 0).text, fault) < 0)
        return -1;
    return plan_check_target(job, job->spec->manifest.text, fault);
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
    return spool_write(cutter->shards, &shard, sizeof(shard), fault);
}

static int end_group(struct cutter *cutter, struct fault *fault)
{
    const struct naming *naming = &cutter->naming;
    const struct spec *spec = cutter->job->spec;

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
            find_naming(cutter->job, piece->group, &cutter->naming, fault) < 0)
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
    return meter_add(&cutter->job->meter, 0, fault);
}

static int cut_pieces(struct cutter *cutter, struct fault *fault)
{
    struct spool *pieces = spool_open(work_path(&cutter->job->work, PLAN_PIECES).text, fault);
    struct piece piece;
    int result = pieces ? 0 : -1;

    while (result == 0 && (result = spool_read(pieces, &piece, sizeof(piece), fault)) > 0) {
        result = piece.record_size > 0 ? begin_record(cutter, &piece, fault) : 0;
        cutter->slice.pieces++;
    }
    spool_close(pieces);
    return result < 0 ? -1 : end_group(cutter, fault);
}

int plan_cut(struct job *job, uint64_t size, struct fault *fault)
{
    struct cutter cutter = {.job = job};

    if (ratio_measure(job, size, &cutter.ratio, fault) < 0)
        return -1;

    double capacity = (double)job->spec->shard_size / cutter.ratio;

    cutter.capacity = capacity < (double)SIZE_MAX_BYTES ? (uint64_t)capacity : SIZE_MAX_BYTES;
    cutter.shards = spool_create(work_path(&job->work, PLAN_SHARDS).text, fault);

    int result = cutter.shards ? cut_pieces(&cutter, fault) : -1;

    job_count(job, "shards", cutter.count);
    json_object_set_new(job->counts, "ratio", json_real(cutter.ratio));
    return spool_finish(cutter.shards, result, fault);
}
