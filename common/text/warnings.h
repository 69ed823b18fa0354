/* SPDX-License-Identifier: MIT */
/* A bounded list of warnings: it counts all of them, and keeps the first few. */
#pragma once

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

#define WARNINGS_KEPT 32
#define WARNING_SIZE 512

/* Start from {0}; read the fields freely. */
struct warnings {
    uint64_t count;
    size_t kept;
    char *first[WARNINGS_KEPT]; /* sanitized */
};

/* If memory runs out, the warning is only counted. */
void warnings_add(struct warnings *warnings, const char *text);

/* A new {"count": N, "first": [...]}, or NULL if memory ran out. */
json_t *warnings_to_json(const struct warnings *warnings);

/* Appends the warnings in an object from warnings_to_json. Any other value, or NULL, adds none. */
void warnings_from_json(struct warnings *warnings, const json_t *json);

/* Frees the texts, and leaves `warnings` empty and usable. */
void warnings_clear(struct warnings *warnings);
