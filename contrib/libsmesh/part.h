/* SPDX-License-Identifier: MIT */
/* Reads and verifies a part, which is what one rank saved at one boundary, with its growth files.
 * Error messages name the file. */
#pragma once

#include "contrib/libsmesh/folder.h"
#include "contrib/libsmesh/memory.h"

struct part {
    const struct folder *folder;
    struct path path;
    FILE *file;
    size_t header_size;
    struct manifest manifest;
    /* Set by part_read if only one of the two copies of a growth file is intact. */
    bool lacks_copy;
    struct error flaw; /* empty if the second copy is merely missing */
};

/* Reads and checks the header. Close the part also after a failure. */
int part_open(struct part *part, const struct folder *folder, const struct boundary *boundary,
              uint32_t rank, struct error *error);
void part_close(struct part *part);

/* Reads every byte, in the growth files too, and verifies the checksums. The bytes go to `buffers`,
 * unless that is NULL. */
int part_read(struct part *part, const struct memory *memory, struct error *error);

/* For each growth file with one intact copy, rewrites the other copy. */
int part_mend_growth(const struct folder *folder, const struct manifest *manifest);

/* Whether an errno means that data is corrupt (EBADMSG) or missing (ENOENT). Other errors say
 * nothing about the data. */
bool part_is_damage(int number);
