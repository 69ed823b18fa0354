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
    /* What part_read found in growth files of which the other copy is whole. */
    bool lacks_copy;
    struct error flaw; /* empty if all that is wrong is a second copy that is not there */
};

/* Reads and checks the header. Close the part also after a failure. */
int part_open(struct part *part, const struct folder *folder, const struct boundary *boundary,
              uint32_t rank, struct error *error);
void part_close(struct part *part);

/* Reads every byte, in the growth files too, and checks the sums. The bytes go to `memory`, or
 * nowhere if that is NULL. */
int part_read(struct part *part, const struct memory *memory, struct error *error);

/* Of each of the manifest's growth files that has one whole copy, writes the other anew. */
int part_mend_growth(const struct folder *folder, const struct manifest *manifest);

/* Whether that errno means that bytes are wrong (EBADMSG) or missing (ENOENT). Any other says
 * nothing about them. */
bool part_is_damage(int number);
