/* SPDX-License-Identifier: MIT */
#include "common/pool/bundle_json.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/os/file.h"
#include "common/os/lenient_json.h"
#include "common/pool/bundle_builder.h"
#include "common/text/prefix.h"
#include "common/text/sanitize.h"

#define MEBIBYTE 1048576.0

static int read_amount(struct bundle_builder *builder, const char *name, const json_t *value,
                       struct error *error)
{
    int resource = resources_find(&builder->request.resources, name);
    const char *text = json_string_value(value);
    double number = json_number_value(value);
    bool in_bytes = strcasecmp(name, "memory") == 0 || strcasecmp(name, "object_store_memory") == 0;
    struct error fault;
    int64_t amount = 0;

    if (resource_check_ray_name(name, error) < 0)
        return -1;
    if (text && in_bytes && text[strspn(text, "0123456789.eE")] == '\0')
        return error_set(error, "%s is text with no unit: write bytes as a number, or \"2G\"",
                         name);
    if (text && amount_parse(text, resource, &amount, &fault) < 0)
        return error_set(error, "%s=%s", SANITIZED(name, 48), fault.text);
    if (!text && !json_is_number(value))
        return error_set(error, "%s is not a number: write it like 2 or 0.5", SANITIZED(name, 48));
    if (!text && amount_from_number(in_bytes ? number / MEBIBYTE : number,
                                    in_bytes ? RESOURCE_MEM : resource, &amount, &fault) < 0)
        return error_set(
            error, "%s=%g %s%s", SANITIZED(name, 48), number, fault.text,
            resource == RESOURCE_MEM && !in_bytes ? "; mem is in MiB, and memory in bytes" : "");
    return bundle_builder_set_amount(builder, name, amount, error);
}

static int read_count(const json_t *value, uint32_t *count, struct error *error)
{
    double number = json_number_value(value);

    if (number < 1 || number > BUNDLES_MAX || number != (uint32_t)number)
        return error_set(error, "count is not a whole number from 1 to %d", BUNDLES_MAX);
    *count = (uint32_t)number;
    return 0;
}

static int read_bundle(struct bundle_builder *builder, json_t *bundle, struct error *error)
{
    uint32_t count = 1;
    const char *key;
    json_t *value;

    if (!json_is_object(bundle))
        return error_set(error, "it is not an object: write it like {\"CPU\": 1}");
    json_object_foreach(bundle, key, value) {
        int result;

        if (strcasecmp(key, "count") == 0)
            result = read_count(value, &count, error);
        else if (strcasecmp(key, "role") != 0)
            result = read_amount(builder, key, value, error);
        else if (json_is_string(value))
            result = bundle_builder_set_role(builder, json_string_value(value), error);
        else
            result =
                json_is_null(value) ? 0 : error_set(error, "role is not text: put it in quotes");
        if (result < 0)
            return -1;
    }
    return bundle_builder_add(builder, count, error);
}

/* `bundles` is a list, or an object with the keys 0, 1, ... as in Ray's placement_group_table. */
static int read_bundles(struct bundle_builder *builder, const json_t *bundles, struct error *error)
{
    size_t count = json_is_array(bundles) ? json_array_size(bundles) : json_object_size(bundles);

    if (!json_is_array(bundles) && !json_object_get(bundles, "0"))
        return error_set(error, "there is no list of bundles: write [{\"CPU\": 1}] or "
                                "{\"bundles\": [{\"CPU\": 1}], \"strategy\": \"PACK\"}");
    for (size_t i = 0; i < count; i++) {
        char key[24];

        snprintf(key, sizeof(key), "%zu", i);

        json_t *bundle =
            json_is_array(bundles) ? json_array_get(bundles, i) : json_object_get(bundles, key);

        if (read_bundle(builder, bundle, error) < 0)
            return error_prefix(error, "entry %zu of the list", i + 1);
    }
    return 0;
}

/* Keys of placement_group, placement_group_table and Ray Serve that do not affect placement. */
static bool is_ignored(const char *key)
{
    static const char *const ignored[] = {"autoscaling_config",
                                          "bundles_to_node_id",
                                          "graceful_shutdown_timeout_s",
                                          "graceful_shutdown_wait_loop_s",
                                          "health_check_period_s",
                                          "health_check_timeout_s",
                                          "lifetime",
                                          "logging_config",
                                          "max_ongoing_requests",
                                          "max_queued_requests",
                                          "max_replicas_per_node",
                                          "name",
                                          "num_replicas",
                                          "placement_group_id",
                                          "ray_actor_options",
                                          "state",
                                          "stats",
                                          "user_config"};

    for (size_t i = 0; i < sizeof(ignored) / sizeof(*ignored); i++) {
        if (strcmp(key, ignored[i]) == 0)
            return true;
    }
    return false;
}

struct members {
    const json_t *bundles;
    const json_t *strategy;
};

static int read_member(struct members *members, const char *key, const json_t *value,
                       struct error *error)
{
    const char *unprefixed = skip_prefix(key, "placement_group_"); /* as in Ray Serve */
    const char *name = unprefixed ? unprefixed : key;
    const json_t **member = strcasecmp(name, "bundles") == 0    ? &members->bundles
                            : strcasecmp(name, "strategy") == 0 ? &members->strategy
                                                                : NULL;

    if (json_is_null(value) || is_ignored(key))
        return 0;
    if (resource_check_ray_name(key, error) < 0)
        return -1;
    if (!member)
        return error_set(error,
                         "there is no key \"%s\": write it like {\"bundles\": [{\"CPU\": 1, "
                         "\"count\": 2}], \"strategy\": \"PACK\"}",
                         SANITIZED(key, 48));
    if (*member)
        return error_set(error, "%s is given twice: keep one", name);
    *member = value;
    return 0;
}

/* Without an argument, placement_group_table lists every group under its id. */
static json_t *unwrap_table(json_t *document)
{
    json_t *group = json_object_iter_value(json_object_iter(document));

    return json_object_size(document) == 1 && json_object_get(group, "placement_group_id")
               ? group
               : document;
}

static int read_members(struct members *members, json_t *document, struct error *error)
{
    const char *key;
    json_t *value;

    *members = (struct members){.bundles = json_is_object(document) ? NULL : document};
    json_object_foreach(document, key, value) {
        if (read_member(members, key, value, error) < 0)
            return -1;
    }
    return 0;
}

static json_t *parse_document(const char *text, struct error *error)
{
    struct error fault;
    json_t *document = lenient_json_parse(text, &fault);

    if (document)
        return document;
    if (errno == E2BIG)
        error_set(error, "there are too many bundles: the limit is %d; in JSON %s", BUNDLES_MAX,
                  fault.text);
    else
        error_set(error, "%s%s", fault.text,
                  strstr(fault.text, "near '*'")
                      ? "; work out a product, and to repeat a bundle give it \"count\": N"
                      : "");
    return NULL;
}

static int read_strategy(const json_t *value, enum strategy *strategy, struct error *error)
{
    if (value && !json_is_string(value))
        return error_set(error, "strategy is not text: write it like \"PACK\"");
    return value ? strategy_parse(json_string_value(value), strategy, error) : 0;
}

int bundle_list_parse_json(struct bundle_list *request, const char *text, struct error *error)
{
    json_t *document = parse_document(text, error);
    struct members members;
    enum strategy strategy = request->strategy;
    struct bundle_builder builder = {0};
    int result = -1;

    if (document && read_members(&members, unwrap_table(document), error) == 0 &&
        read_strategy(members.strategy, &strategy, error) == 0 &&
        read_bundles(&builder, members.bundles, error) == 0 &&
        bundle_builder_finish(&builder, request, error) == 0) {
        request->strategy = strategy;
        result = 0;
    }
    bundle_list_clear(&builder.request);
    json_decref(document);
    return result;
}

static int parse_either(struct bundle_list *request, const char *text, struct error *error)
{
    if (strpbrk(text, "[{"))
        return bundle_list_parse_json(request, text, error);
    return bundle_list_parse(request, text, error);
}

static int parse_file(struct bundle_list *request, const char *path, struct error *error)
{
    char *text = file_read_text(path, BUNDLE_FILE_MAX, error);

    if (!text)
        return -1;

    int result = parse_either(request, text, error);

    free(text);
    return result < 0 ? error_prefix(error, "%s", SANITIZED(path, 200)) : 0;
}

int bundle_list_load(struct bundle_list *request, const char *bundles, const char *strategy,
                     struct error *error)
{
    struct bundle_list loaded = {0};
    enum strategy chosen = STRATEGY_PACK;

    if (strategy && strategy_parse(strategy, &chosen, error) < 0)
        return -1;
    if ((*bundles == '@' ? parse_file(&loaded, bundles + 1, error)
                         : parse_either(&loaded, bundles, error)) < 0)
        return -1;
    if (strategy)
        loaded.strategy = chosen;
    bundle_list_clear(request);
    *request = loaded;
    return 0;
}
