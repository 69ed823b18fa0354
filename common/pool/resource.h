/* SPDX-License-Identifier: MIT */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/text/error.h"
#include "common/text/units.h"

/* The names and amounts of resources. An amount is an int64_t of ten-thousandths, so that ten
 * tenths are exactly one. The unit of a size is the MiB. */
#define AMOUNT_ONE INT64_C(10000)
#define AMOUNT_MAX (AMOUNT_ONE << 30)

/* An array of amounts starts with these three. A `struct resources` names the rest. */
enum {
    RESOURCE_CPU,
    RESOURCE_MEM,
    RESOURCE_GPU,
    RESOURCE_CUSTOM
};

#define RESOURCES_MAX 16
#define RESOURCE_NAME_SIZE 48

/* The names of resources. Start from {0}, which knows cpu, mem and gpu. */
struct resources {
    int custom_count;
    char custom[RESOURCES_MAX - RESOURCE_CUSTOM][RESOURCE_NAME_SIZE]; /* padded with zeros */
    uint16_t sizes; /* a bit for each custom one that was written with a unit, as in disk=100G */
};

int resources_count(const struct resources *resources);
const char *resources_name(const struct resources *resources, int resource);

/* The index of a name, in any letter case and any of its spellings (memory, num_gpus); or -1. */
int resources_find(const struct resources *resources, const char *name);

/* The same, but checks a new name and adds it. */
int resources_add(struct resources *resources, const char *name, struct error *error);

/* Refuses Ray's "node:" pins and label selectors, and says what to use in their place. */
int resource_check_ray_name(const char *name, struct error *error);

/* Ray's "accelerator_type:A100" is the one kind of name with a colon in it. Gives the length of
 * that prefix if `text` starts with it, and else 0. */
size_t resource_name_prefix(const char *text);

/* Parses "4", "0.25" or, except for cpu and gpu, a size such as "1.5G". The error message starts
 * with the text, so that the caller can put "NAME=" before it. */
int amount_parse(const char *text, int resource, int64_t *amount, struct error *error);

/* The same for a number of units, which is rounded down, or for mem to the nearest amount. The
 * error message starts with "is". */
int amount_from_number(double number, int resource, int64_t *amount, struct error *error);

/* Exact, and as amount_parse reads it: "0.25", or for mem "2G". */
struct word amount_format(int64_t amount, int resource);

/* The same by name. A custom resource that was given as a size is printed with a unit too. */
struct word resources_format(const struct resources *resources, const char *name, int64_t amount);
