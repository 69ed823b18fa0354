/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/job.h"

#include <stdarg.h>

#include "contrib/reshard/bar.h"

#define WARNINGS_PRINTED 10

void job_count(struct job *job, const char *name, uint64_t amount)
{
    pthread_mutex_lock(&job->mutex);

    json_int_t sum = json_integer_value(json_object_get(job->counts, name)) + (json_int_t)amount;

    json_object_set_new(job->counts, name, json_integer(sum));
    pthread_mutex_unlock(&job->mutex);
}

void job_warn(struct job *job, const char *format, ...)
{
    char line[WARNING_SIZE];
    va_list args;

    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);
    pthread_mutex_lock(&job->mutex);
    warnings_add(&job->warnings, line);
    if (job->printed < WARNINGS_PRINTED) {
        job->printed++;
        bar_erase();
        call_fail(EXIT_YES, "warning: %s", line);
    }
    pthread_mutex_unlock(&job->mutex);
}

int job_react(struct job *job, enum reaction reaction, struct fault *fault, const char *cure,
              const char *format, ...)
{
    char fact[WARNING_SIZE];
    va_list args;

    if (reaction == REACTION_IGNORE)
        return 0;
    va_start(args, format);
    vsnprintf(fact, sizeof(fact), format, args);
    va_end(args);
    if (reaction == REACTION_ABORT)
        return fault_input(fault, "%s: %s", fact, cure);
    job_warn(job, "%s", fact);
    return 0;
}

int job_report(struct job *job, const char *phase, struct fault *fault)
{
    struct path path = work_path(&job->work, "%s-report.%d", phase, job->rank);
    json_t *report =
        json_pack("{s:O,s:o}", "counts", job->counts, "warnings", warnings_to_json(&job->warnings));
    int result = json_dump_file(report, path.text, 0);

    if (result < 0)
        fault_system(fault, "write", path.text);
    json_decref(report);
    warnings_clear(&job->warnings);
    return result;
}

int job_gather(struct job *job, const char *phase, struct fault *fault)
{
    for (int rank = 1; rank < job->size; rank++) {
        struct path path = work_path(&job->work, "%s-report.%d", phase, rank);
        json_t *report = json_load_file(path.text, 0, NULL);
        const char *name;
        json_t *count;

        if (!report)
            return fault_system(fault, "read", path.text);
        json_object_foreach(json_object_get(report, "counts"), name, count)
            job_count(job, name, (uint64_t)json_integer_value(count));
        warnings_from_json(&job->warnings, json_object_get(report, "warnings"));
        json_decref(report);
    }
    return 0;
}

void job_share(const struct job *job, struct share *share, uint64_t size)
{
    uint64_t owner = (share->seen + size / 2) / (share->total / (uint64_t)job->size + 1);

    share->seen += size;
    if (owner < (uint64_t)job->rank) {
        share->first++;
    } else if (owner == (uint64_t)job->rank) {
        share->count++;
        share->size += size;
    }
}

void job_clear(struct job *job)
{
    inputs_clear(&job->inputs);
    keymap_free(job->keymap);
    warnings_clear(&job->warnings);
    json_decref(job->counts);
    json_decref(job->phases);
}
