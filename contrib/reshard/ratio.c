/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/ratio.h"

#include "contrib/reshard/pack.h"
#include "contrib/reshard/spool.h"

#define SAMPLES 16
#define SAMPLE_SIZE ((uint64_t)512 * 1024)
#define SAMPLED_MOST ((uint64_t)64 * 1024 * 1024) /* reached only where records are huge */

struct sampler {
    struct job *job;
    struct feed *feed;
    struct slice slice; /* the sample that is being collected */
    uint64_t plain;
    uint64_t packed;
};

static int end_sample(struct sampler *sampler, struct fault *fault)
{
    struct result result;

    if (sampler->slice.pieces == 0)
        return 0;
    if (pack(sampler->feed, &sampler->slice, sampler->job->spec->format, NULL, &result, fault) < 0)
        return -1;
    sampler->plain += sampler->slice.size + TAR_END_SIZE;
    sampler->packed += result.size;
    sampler->slice = (struct slice){0};
    return 0;
}

/* Compresses the records that reach into each of some evenly spaced windows. */
static int take_samples(struct sampler *sampler, struct spool *pieces, uint64_t size,
                        struct fault *fault)
{
    uint64_t shard_size = sampler->job->spec->shard_size;
    uint64_t window = shard_size < SAMPLE_SIZE / 4 ? 4 * shard_size : SAMPLE_SIZE;
    uint64_t stride = (size / SAMPLES > window ? size / SAMPLES : window) + 1;
    struct slice *slice = &sampler->slice;
    uint64_t offset = 0;
    uint64_t due = 0;
    struct piece piece;
    int result = 0;

    for (uint64_t i = 0; sampler->plain < SAMPLED_MOST &&
                         (result = spool_read(pieces, &piece, sizeof(piece), fault)) > 0;
         i++) {
        if (piece.record_size > 0 && slice->size >= window && end_sample(sampler, fault) < 0)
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
    return result < 0 ? -1 : end_sample(sampler, fault);
}

int ratio_measure(struct job *job, uint64_t size, double *ratio, struct fault *fault)
{
    *ratio = 1;
    if (job->spec->format == FORMAT_TAR || size == 0)
        return 0;

    struct sampler sampler = {.job = job, .feed = feed_new(job, 1, fault)};
    struct spool *pieces = spool_open(work_path(&job->work, PLAN_PIECES).text, fault);
    int result = sampler.feed && pieces ? take_samples(&sampler, pieces, size, fault) : -1;

    if (sampler.plain > 0)
        *ratio = (double)sampler.packed / (double)sampler.plain;
    spool_close(pieces);
    feed_free(sampler.feed);
    return result;
}
