/* SPDX-License-Identifier: MIT */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/text/error.h"

#define SHAPE_DIMENSIONS_MAX 8

/* Named dimensions of a mesh. The last one varies fastest. */
struct shape {
    size_t count;
    struct {
        char name[32];
        int64_t size; /* -1 until shape_fit has worked it out */
    } dimensions[SHAPE_DIMENSIONS_MAX];
};

/* From "dp=2,tp=4". The error messages of both calls read well after "--mesh-shape=". */
int shape_parse(struct shape *shape, const char *text, struct error *error);

/* Parses, and checks that the sizes multiply to `ranks`, working out one that is -1. */
int shape_fit(struct shape *shape, const char *text, uint32_t ranks, struct error *error);

/* Of a shape that fits. */
uint32_t shape_coordinate(const struct shape *shape, uint32_t rank, size_t dimension);
