/* SPDX-License-Identifier: MIT */
#include "common/pool/bundle_builder.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/sanitize.h"

static bool is_role(const char *role)
{
    const char *c = role;

    while (isalnum((unsigned char)*c) || *c == '_' || *c == '-')
        c++;
    return *c == '\0' && c > role && c - role < ROLE_SIZE;
}

/* Whether two roles would have the same MESH_HOSTS_ variable. */
static bool alike(const char *a, const char *b)
{
    for (; *a && *b; a++, b++) {
        if ((*a == '-' ? '_' : toupper((unsigned char)*a)) !=
            (*b == '-' ? '_' : toupper((unsigned char)*b)))
            return false;
    }
    return *a == *b;
}

int bundle_builder_set_role(struct bundle_builder *builder, const char *role, struct error *error)
{
    int known = 0;

    if (!is_role(role))
        return error_set(error, "'%s' cannot be a role: use 1 to %d letters, digits, _ or -",
                         SANITIZED(role, 48), ROLE_SIZE - 1);
    if (*builder->group.role)
        return error_set(error, "role is given twice: keep one");
    while (known < builder->role_count && !alike(role, builder->roles[known]))
        known++;
    if (known == ROLES_MAX)
        return error_set(error, "%s is one role too many: the limit is %d", role, ROLES_MAX);
    if (known == builder->role_count)
        snprintf(builder->roles[builder->role_count++], ROLE_SIZE, "%s", role);
    else if (strcmp(role, builder->roles[known]) != 0)
        return error_set(error, "the roles %s and %s are too alike: spell them the same way",
                         builder->roles[known], role);
    snprintf(builder->group.role, ROLE_SIZE, "%s", role);
    return 0;
}

static int check_gpus(struct bundle_builder *builder, int64_t amount, struct error *error)
{
    int known = 0;

    if (amount % AMOUNT_ONE == 0)
        return 0;
    if (amount > AMOUNT_ONE)
        return error_set(error,
                         "gpu=%s is a fraction above one: ask for whole GPUs, or part of one",
                         amount_format(amount, RESOURCE_GPU).text);
    while (known < builder->fraction_count && builder->fractions[known] != amount)
        known++;
    if (known == FRACTIONS_MAX)
        return error_set(error, "gpu=%s is one fraction too many: the limit is %d different ones",
                         amount_format(amount, RESOURCE_GPU).text, FRACTIONS_MAX);
    if (known == builder->fraction_count)
        builder->fractions[builder->fraction_count++] = amount;
    return 0;
}

int bundle_builder_set_amount(struct bundle_builder *builder, const char *name, int64_t amount,
                              struct error *error)
{
    if (amount == 0 && resources_find(&builder->request.resources, name) < 0)
        return resources_add(&(struct resources){0}, name, error) < 0 ? -1 : 0;

    int resource = resources_add(&builder->request.resources, name, error);

    if (resource < 0 || (resource == RESOURCE_GPU && check_gpus(builder, amount, error) < 0))
        return -1;
    if (builder->given & 1U << resource)
        return error_set(error, "%s is given twice: keep one, or start a new group",
                         resources_name(&builder->request.resources, resource));
    builder->given |= 1U << resource;
    builder->group.amounts[resource] = amount;
    return 0;
}

static int append(struct bundle_builder *builder, struct error *error)
{
    struct bundle_list *request = &builder->request;
    struct bundle_group *last =
        request->group_count ? &request->groups[request->group_count - 1] : NULL;

    if (last && strcmp(last->role, builder->group.role) == 0 &&
        memcmp(last->amounts, builder->group.amounts, sizeof(last->amounts)) == 0) {
        last->count += builder->group.count;
        return 0;
    }
    if (!request->groups || request->group_count == builder->capacity) {
        uint32_t capacity = 2 * builder->capacity + 2;
        struct bundle_group *groups = reallocarray(request->groups, capacity, sizeof(*groups));

        if (!groups)
            return error_errno(error, "cannot hold the bundles");
        request->groups = groups;
        builder->capacity = capacity;
    }
    request->groups[request->group_count++] = builder->group;
    return 0;
}

int bundle_builder_add(struct bundle_builder *builder, uint32_t count, struct error *error)
{
    static const int64_t nothing[RESOURCES_MAX];
    struct bundle_list *request = &builder->request;
    bool empty = memcmp(builder->group.amounts, nothing, sizeof(nothing)) == 0;

    if (count > BUNDLES_MAX - request->bundle_count)
        return error_set(error, "there are too many bundles: the limit is %d", BUNDLES_MAX);
    if (empty && request->bundle_count + count > 1)
        return error_set(error,
                         "bundle %u is empty, which only the first may be: give it a resource",
                         request->bundle_count ? request->bundle_count : 1);
    builder->group.first = request->bundle_count;
    builder->group.count = count;
    if (append(builder, error) < 0)
        return -1;
    request->bundle_count += count;
    request->empty_head |= empty;
    builder->group = (struct bundle_group){0};
    builder->given = 0;
    return 0;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void sort_resources(struct bundle_list *request)
{
    struct resources unsorted = request->resources;
    int from[RESOURCES_MAX] = {0};

    qsort(request->resources.custom, (size_t)unsorted.custom_count, RESOURCE_NAME_SIZE, by_name);
    for (int r = RESOURCE_CUSTOM; r < resources_count(&unsorted); r++)
        from[r] = resources_find(&unsorted, resources_name(&request->resources, r));
    for (uint32_t g = 0; g < request->group_count; g++) {
        struct bundle_group before = request->groups[g];

        for (int r = RESOURCE_CUSTOM; r < resources_count(&unsorted); r++)
            request->groups[g].amounts[r] = before.amounts[from[r]];
    }
}

int bundle_builder_finish(struct bundle_builder *builder, struct bundle_list *request,
                          struct error *error)
{
    if (builder->request.bundle_count == 0)
        return error_set(error, "there are no bundles: ask for at least one, such as cpu=1");
    if (builder->request.bundle_count == 1 && builder->request.empty_head)
        return error_set(error, "bundle 0 is an empty head, and no bundle follows: add one that "
                                "has a resource");
    sort_resources(&builder->request);
    builder->request.strategy = request->strategy;
    bundle_list_clear(request);
    *request = builder->request;
    builder->request = (struct bundle_list){0};
    return 0;
}
