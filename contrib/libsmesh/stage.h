/* SPDX-License-Identifier: MIT */
#pragma once

#include <stddef.h>

/* The memory that holds a copy while it is written. It is used again for each save, since fresh
 * pages cost more than the copying. Start from {0}. */
struct stage {
    char *data;
    size_t size; /* in use */
    size_t capacity;
};

/* Sets the size; the old bytes may be lost. Returns 0, or -1 with errno set. */
int stage_resize(struct stage *stage, size_t size);

/* Has the kernel supply the pages now. */
void stage_warm(struct stage *stage);

void stage_clear(struct stage *stage);
