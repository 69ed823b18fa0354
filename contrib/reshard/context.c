/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/context.h"

#include <stdarg.h>

#define WARNINGS_PRINTED 10

struct work_file *context_open(const struct context *ctx, const char *name, struct fault *fault)
{
    return work_file_open(work_dir_path(&ctx->work, "%s", name).text, fault);
}

struct work_file *context_create(const struct context *ctx, const char *name, struct fault *fault)
{
    return work_file_create(work_dir_path(&ctx->work, "%s", name).text, fault);
}

void context_count(struct context *ctx, const char *name, uint64_t amount)
{
    pthread_mutex_lock(&ctx->mutex);

    json_int_t sum = json_integer_value(json_object_get(ctx->counts, name)) + (json_int_t)amount;

    json_object_set_new(ctx->counts, name, json_integer(sum));
    pthread_mutex_unlock(&ctx->mutex);
}

void context_warn(struct context *ctx, const char *format, ...)
{
    char line[WARNING_SIZE];
    va_list args;

    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);
    pthread_mutex_lock(&ctx->mutex);
    warnings_add(&ctx->warnings, line);
    if (ctx->printed < WARNINGS_PRINTED) {
        ctx->printed++;
        progress_erase_bar();
        command_fail(EXIT_YES, "warning: %s", line);
    }
    pthread_mutex_unlock(&ctx->mutex);
}

int context_react(struct context *ctx, enum reaction reaction, struct fault *fault,
                  const char *advice, const char *format, ...)
{
    char fact[WARNING_SIZE];
    va_list args;

    if (reaction == REACTION_IGNORE)
        return 0;
    va_start(args, format);
    vsnprintf(fact, sizeof(fact), format, args);
    va_end(args);
    if (reaction == REACTION_ABORT)
        return fault_input(fault, "%s: %s", fact, advice);
    context_warn(ctx, "%s", fact);
    return 0;
}

int context_report(struct context *ctx, const char *phase, struct fault *fault)
{
    struct path path = work_dir_path(&ctx->work, "%s-report.%d", phase, ctx->rank);
    json_t *report =
        json_pack("{s:O,s:o}", "counts", ctx->counts, "warnings", warnings_to_json(&ctx->warnings));
    int result = json_dump_file(report, path.text, 0);

    if (result < 0)
        fault_system(fault, "write", path.text);
    json_decref(report);
    warnings_clear(&ctx->warnings);
    return result;
}

int context_gather(struct context *ctx, const char *phase, struct fault *fault)
{
    for (int rank = 1; rank < ctx->size; rank++) {
        struct path path = work_dir_path(&ctx->work, "%s-report.%d", phase, rank);
        json_t *report = json_load_file(path.text, 0, NULL);
        const char *name;
        json_t *count;

        if (!report)
            return fault_system(fault, "read", path.text);
        json_object_foreach(json_object_get(report, "counts"), name, count)
            context_count(ctx, name, (uint64_t)json_integer_value(count));
        warnings_from_json(&ctx->warnings, json_object_get(report, "warnings"));
        json_decref(report);
    }
    return 0;
}

void context_share(const struct context *ctx, struct share *share, uint64_t size)
{
    uint64_t owner = (share->seen + size / 2) / (share->total / (uint64_t)ctx->size + 1);

    share->seen += size;
    if (owner < (uint64_t)ctx->rank) {
        share->first++;
    } else if (owner == (uint64_t)ctx->rank) {
        share->count++;
        share->size += size;
    }
}
