/* SPDX-License-Identifier: MIT */
#include "common/pool/request_json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/os/file.h"
#include "common/os/user_json.h"
#include "common/pool/draft.h"
#include "common/text/harmless.h"

#define MEBIBYTE 1048576.0

static int read_amount(struct draft *draft, const char *name, const json_t *value,
                       struct error *error)
{
    int resource = resources_find(&draft->request.resources, name);
    const char *text = json_string_value(value);
    double number = json_number_value(value);
    bool in_bytes = strcasecmp(name, "memory") == 0 || strcasecmp(name, "object_store_memory") == 0;
    struct error fault;
    int64_t amount = 0;

    if (text && amount_parse(text, resource, &amount, &fault) < 0)
        return error_set(error, "%s=%s", HARMLESS(name, 48), fault.text);
    if (!text && !json_is_number(value))
        return error_set(error, "%s is not a number: write it like 2 or 0.5", HARMLESS(name, 48));
    if (text && in_bytes && text[strspn(text, "0123456789.eE")] == '\0')
        return error_set(error, "%s is text with no unit: write bytes as a number, or \"2G\"",
                         name);
    if (!text && amount_from_number(in_bytes ? number / MEBIBYTE : number,
                                    in_bytes ? RESOURCE_MEM : resource, &amount, &fault) < 0)
        return error_set(error, "%s=%g %s", HARMLESS(name, 48), number, fault.text);
    return draft_amount(draft, name, amount, error);
}

static int read_count(const json_t *value, uint32_t *count, struct error *error)
{
    double number = json_number_value(value);

    if (number < 1 || number > BUNDLES_MAX || number != (uint32_t)number)
        return error_set(error, "count is not a whole number from 1 to %d", BUNDLES_MAX);
    *count = (uint32_t)number;
    return 0;
}

static int read_bundle(struct draft *draft, json_t *bundle, struct error *error)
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
            result = read_amount(draft, key, value, error);
        else if (json_is_string(value))
            result = draft_role(draft, json_string_value(value), error);
        else
            result =
                json_is_null(value) ? 0 : error_set(error, "role is not text: put it in quotes");
        if (result < 0)
            return -1;
    }
    return draft_add(draft, count, error);
}

/* `bundles` is a list, or an object with the keys 0, 1, ... as in Ray's placement_group_table. */
static int read_bundles(struct draft *draft, const json_t *bundles, struct error *error)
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

        if (read_bundle(draft, bundle, error) < 0)
            return error_prefix(error, "entry %zu of the list", i + 1);
    }
    return 0;
}

/* Keys of other names, such as Ray's name and lifetime, do not bear on placement. */
static const json_t *member(json_t *document, const char *name)
{
    static const char serve[] = "placement_group_";
    const char *key;
    json_t *value;

    json_object_foreach(document, key, value) {
        size_t prefix = strncmp(key, serve, strlen(serve)) == 0 ? strlen(serve) : 0;

        if (strcasecmp(key + prefix, name) == 0 && !json_is_null(value))
            return value;
    }
    return NULL;
}

static int read_strategy(const json_t *value, enum strategy *strategy, struct error *error)
{
    if (value && !json_is_string(value))
        return error_set(error, "strategy is not text: write it like \"PACK\"");
    return value ? strategy_parse(json_string_value(value), strategy, error) : 0;
}

int request_parse_json(struct request *request, const char *text, struct error *error)
{
    json_t *document = user_json_parse(text, error);
    const json_t *bundles = json_is_object(document) ? member(document, "bundles") : document;
    enum strategy strategy = request->strategy;
    struct draft draft = {0};
    int result = -1;

    if (document && read_strategy(member(document, "strategy"), &strategy, error) == 0 &&
        read_bundles(&draft, bundles, error) == 0 && draft_finish(&draft, request, error) == 0) {
        request->strategy = strategy;
        result = 0;
    }
    request_clear(&draft.request);
    json_decref(document);
    return result;
}

static int parse_either(struct request *request, const char *text, struct error *error)
{
    if (strpbrk(text, "[{"))
        return request_parse_json(request, text, error);
    return request_parse(request, text, error);
}

static int parse_file(struct request *request, const char *path, struct error *error)
{
    char *text = file_read_text(path, REQUEST_FILE_MAX, error);

    if (!text)
        return -1;

    int result = parse_either(request, text, error);

    free(text);
    return result < 0 ? error_prefix(error, "%s", HARMLESS(path, 200)) : 0;
}

int request_load(struct request *request, const char *bundles, const char *strategy,
                 struct error *error)
{
    struct request loaded = {0};
    enum strategy chosen = STRATEGY_PACK;

    if (strategy && strategy_parse(strategy, &chosen, error) < 0)
        return -1;
    if ((*bundles == '@' ? parse_file(&loaded, bundles + 1, error)
                         : parse_either(&loaded, bundles, error)) < 0)
        return -1;
    if (strategy)
        loaded.strategy = chosen;
    request_clear(request);
    *request = loaded;
    return 0;
}
