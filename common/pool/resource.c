/* SPDX-License-Identifier: MIT */
#include "common/pool/resource.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/text/sanitize.h"

#define SHOWN 48
#define MEBIBYTE 1048576.0

static const struct {
    const char *name;
    int resource;
} spellings[] = {
    {"cpu", RESOURCE_CPU},  {"mem", RESOURCE_MEM},      {"gpu", RESOURCE_GPU},
    {"cpus", RESOURCE_CPU}, {"num_cpus", RESOURCE_CPU}, {"memory", RESOURCE_MEM},
    {"gpus", RESOURCE_GPU}, {"num_gpus", RESOURCE_GPU},
};

int resources_count(const struct resources *resources)
{
    return RESOURCE_CUSTOM + resources->custom_count;
}

const char *resources_name(const struct resources *resources, int resource)
{
    return resource < RESOURCE_CUSTOM ? spellings[resource].name
                                      : resources->custom[resource - RESOURCE_CUSTOM];
}

int resources_find(const struct resources *resources, const char *name)
{
    for (size_t i = 0; i < sizeof(spellings) / sizeof(*spellings); i++) {
        if (strcasecmp(name, spellings[i].name) == 0)
            return spellings[i].resource;
    }
    for (int i = 0; i < resources->custom_count; i++) {
        if (strcasecmp(name, resources->custom[i]) == 0)
            return RESOURCE_CUSTOM + i;
    }
    return -1;
}

size_t resource_name_prefix(const char *text)
{
    static const char prefix[] = "accelerator_type:";

    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
}

static bool is_name(const char *name)
{
    const char *c = name + resource_name_prefix(name);

    if (!isalpha((unsigned char)*name) || !*c || strlen(name) >= RESOURCE_NAME_SIZE)
        return false;
    while (isalnum((unsigned char)*c) || (*c && strchr("_-./", *c)))
        c++;
    return *c == '\0';
}

int resource_check_ray_name(const char *name, struct error *error)
{
    if (strncasecmp(name, "node:", strlen("node:")) == 0)
        return error_set(error,
                         "%s is Ray's pin to a node: leave it out, and choose nodes with srun's -w "
                         "or keep the bundles together with strict-pack",
                         SANITIZED(name, SHOWN));
    if (strcasestr(name, "label_selector"))
        return error_set(error,
                         "%s selects by Ray's labels: leave it out, and choose nodes with Slurm's "
                         "-C or -w, and a type of GPU with --gres=gpu:TYPE:N",
                         SANITIZED(name, SHOWN));
    return 0;
}

int resources_add(struct resources *resources, const char *name, struct error *error)
{
    int resource = resources_find(resources, name);

    if (resource >= 0)
        return resource;
    if (resource_check_ray_name(name, error) < 0)
        return -1;
    if (!is_name(name))
        return error_set(error,
                         "'%s' cannot name a resource: use a letter and then up to %d letters, "
                         "digits or _-./",
                         SANITIZED(name, SHOWN), RESOURCE_NAME_SIZE - 2);
    if (strcasecmp(name, "role") == 0 || strcasecmp(name, "count") == 0)
        return error_set(error, "'%s' cannot name a resource: choose another word", name);
    if (resources_count(resources) == RESOURCES_MAX)
        return error_set(error,
                         "%s is one resource too many: the limit is %d besides cpu, mem, gpu", name,
                         RESOURCES_MAX - RESOURCE_CUSTOM);

    char *stored = resources->custom[resources->custom_count];

    memset(stored, 0, RESOURCE_NAME_SIZE);
    for (; *name; name++)
        *stored++ = (char)tolower((unsigned char)*name);
    return RESOURCE_CUSTOM + resources->custom_count++;
}

int amount_from_number(double number, int resource, int64_t *amount, struct error *error)
{
    bool is_size = resource == RESOURCE_MEM;

    if (isnan(number))
        return error_set(error, "is not a number");
    if (number < 0)
        return error_set(error, "is negative: amounts start at 0");
    if (number * AMOUNT_ONE > AMOUNT_MAX)
        return error_set(error, "is too large: the limit is %s", is_size ? "1P" : "1073741824");

    /* Round down, so that N times 1/N is never more than one, but allow for 0.29 being 0.28999...
     * in binary. Round a size to nearest: it was truncated to whole bytes, and must parse as
     * printed. */
    int64_t rounded =
        (int64_t)(number * AMOUNT_ONE * (1 + 8 * DBL_EPSILON) + (is_size ? 0.5 : 1e-6));

    if (rounded == 0 && number > 0 && !is_size)
        return error_set(error, "is too small: the least amount is 0.0001");
    *amount = rounded == 0 && number > 0 ? 1 : rounded;
    return 0;
}

/* Digits with at most one point, and perhaps an exponent. strtod would follow the locale. */
static bool read_number(const char *text, double *number)
{
    long double value = 0;
    long double scale = 1;
    int64_t exponent = 0;
    bool any = false;

    for (; isdigit((unsigned char)*text); text++, any = true)
        value = value * 10 + (*text - '0');
    if (*text == '.') {
        for (text++; isdigit((unsigned char)*text); text++, any = true) {
            scale /= 10;
            value += (*text - '0') * scale;
        }
    }
    if (!any || (*text && (tolower((unsigned char)*text) != 'e' ||
                           count_parse(text + 1, -999, 999, &exponent, NULL) < 0)))
        return false;
    for (; exponent > 0; exponent--)
        value *= 10;
    for (; exponent < 0; exponent++)
        value /= 10;
    *number = value > AMOUNT_MAX ? (double)AMOUNT_MAX : (double)value;
    return true;
}

int amount_parse(const char *text, int resource, int64_t *amount, struct error *error)
{
    bool takes_size = resource != RESOURCE_CPU && resource != RESOURCE_GPU;
    const char *digits = text + (*text == '-');
    struct error fault;
    uint64_t bytes;
    double number;

    if (!read_number(digits, &number)) {
        if (!takes_size || size_parse(digits, &bytes, NULL) < 0)
            return error_set(error, "%s is not a number: write it like %s", SANITIZED(text, SHOWN),
                             resource == RESOURCE_MEM ? "512M or 1.5G, up to 1P"
                             : takes_size             ? "2, 0.5 or 100G"
                                                      : "2 or 0.5");
        number = (double)bytes / MEBIBYTE;
        resource = RESOURCE_MEM; /* to round it as a size */
    }
    if (amount_from_number(digits == text ? number : -number, resource, amount, &fault) < 0)
        return error_set(error, "%s %s", SANITIZED(text, SHOWN), fault.text);
    return 0;
}

struct word amount_format(int64_t amount, int resource)
{
    int64_t whole = amount / AMOUNT_ONE;
    int64_t part = amount % AMOUNT_ONE;
    const char *unit = resource == RESOURCE_MEM && amount > 0 ? "MGTP" : "";
    int digits = 4;
    struct word word;

    for (; *unit && unit[1] && part == 0 && whole % 1024 == 0; unit++)
        whole /= 1024;
    for (; digits > 0 && part % 10 == 0; digits--)
        part /= 10;
    snprintf(word.text, sizeof(word.text), "%" PRId64 "%s%.*" PRId64 "%.1s", whole,
             digits ? "." : "", digits, part, unit);
    return word;
}

struct word resources_format(const struct resources *resources, const char *name, int64_t amount)
{
    int resource = resources_find(resources, name);
    bool is_size = resource >= 0 && resources->sizes >> resource & 1;

    return amount_format(amount, is_size ? RESOURCE_MEM : resource);
}
