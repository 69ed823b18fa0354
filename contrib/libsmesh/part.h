/* SPDX-License-Identifier: MIT */
#pragma once

#include "contrib/libsmesh/folder.h"
#include "contrib/libsmesh/memory.h"

/* One rank's part of a boundary, open for reading. Errors name the file. */
struct part {
    const struct folder *folder;
    struct path path;
    FILE *file;
    size_t header_size;
    struct manifest manifest;
};

/* Reads and checks the header. Close the part also after a failure. */
int part_open(struct part *part, const struct folder *folder, const struct boundary *boundary,
              uint32_t rank, struct error *error);
void part_close(struct part *part);

/* Reads every byte, in the growth files too, and checks the sums. The bytes go to `memory`, or
 * nowhere if that is NULL. */
int part_read(struct part *part, const struct memory *memory, struct error *error);

/* Whether that errno means that the bytes are lost, and not just closed to us for now. */
bool part_is_damage(int number);
