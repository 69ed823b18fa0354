/* SPDX-License-Identifier: MIT */
#include "common/options/shape.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/status/rankset.h"
#include "common/text/sanitize.h"
#include "common/text/units.h"

#define TEXT_MAX 512

static bool is_identifier(const char *name)
{
    if (!isalpha((unsigned char)*name))
        return false;
    while (isalnum((unsigned char)*name) || *name == '_')
        name++;
    return *name == '\0';
}

static int add_dimension(struct shape *shape, char *item, struct error *error)
{
    const char *name = strsep(&item, "=");
    int64_t size;

    if (!item || !is_identifier(name) || strlen(name) >= sizeof(shape->dimensions->name))
        return error_set(error, "write NAME=SIZE for each dimension, like dp=2,tp=4, with names of "
                                "up to 31 letters, digits and _");
    if (count_parse(item, -1, RANK_LIMIT, &size, NULL) < 0 || size == 0)
        return error_set(error, "the size of %s must be from 1 to %" PRIu32 ", or -1", name,
                         RANK_LIMIT);
    if (shape->count == SHAPE_DIMENSIONS_MAX)
        return error_set(error, "the limit is %d dimensions", SHAPE_DIMENSIONS_MAX);
    for (size_t i = 0; i < shape->count; i++) {
        if (strcasecmp(shape->dimensions[i].name, name) == 0)
            return error_set(error, "%s is there twice: give each dimension its own name", name);
        if (size < 0 && shape->dimensions[i].size < 0)
            return error_set(error, "only one size may be -1");
    }
    snprintf(shape->dimensions[shape->count].name, sizeof(shape->dimensions->name), "%s", name);
    shape->dimensions[shape->count++].size = size;
    return 0;
}

int shape_parse(struct shape *shape, const char *text, struct error *error)
{
    struct shape parsed = {0};
    char copy[TEXT_MAX];

    if (snprintf(copy, sizeof(copy), "%s", text) >= TEXT_MAX)
        return error_set(error, "%s is too long: the limit is %d bytes", SANITIZED(text, 48),
                         TEXT_MAX - 1);
    for (char *rest = copy; rest;) {
        char *item = strsep(&rest, ",");

        if (add_dimension(&parsed, item + strspn(item, " "), error) < 0)
            return error_prefix(error, "%s", SANITIZED(text, 96));
    }
    *shape = parsed;
    return 0;
}

int shape_fit(struct shape *shape, const char *text, uint32_t ranks, struct error *error)
{
    struct shape parsed = {0};
    int64_t *open = NULL;
    int64_t product = 1;

    if (shape_parse(&parsed, text, error) < 0)
        return -1;
    for (size_t i = 0; i < parsed.count; i++) {
        if (parsed.dimensions[i].size < 0)
            open = &parsed.dimensions[i].size;
        else if ((product *= parsed.dimensions[i].size) > RANK_LIMIT)
            return error_set(error, "%s is over the limit of %" PRIu32 " ranks", text, RANK_LIMIT);
    }
    if (open ? ranks == 0 || ranks % product != 0 : ranks != product)
        return error_set(error,
                         "%s needs %s%" PRId64 " ranks, and the step has %" PRIu32
                         ": change the shape or -n",
                         text, open ? "a multiple of " : "", product, ranks);
    if (open)
        *open = ranks / product;
    *shape = parsed;
    return 0;
}

uint32_t shape_coordinate(const struct shape *shape, uint32_t rank, size_t dimension)
{
    for (size_t i = shape->count - 1; i > dimension; i--)
        rank /= (uint32_t)shape->dimensions[i].size;
    return rank % (uint32_t)shape->dimensions[dimension].size;
}
