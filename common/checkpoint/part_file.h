/* SPDX-License-Identifier: MIT */
/* Reads and verifies a part, which is what one rank saved at one boundary, with its growth files.
 * Error messages name the file. */
#pragma once

#include "common/checkpoint/buffer_map.h"
#include "common/checkpoint/folder.h"

struct part_file {
    const struct folder *folder;
    struct path path;
    FILE *file;
    size_t header_size;
    struct part_header header;
    /* Set by part_file_read if only one of the two copies of a growth file is intact. */
    bool lacks_copy;
    struct error copy_error; /* empty if the second copy is merely missing */
};

/* Reads and checks the header. Close the part also after a failure. */
int part_file_open(struct part_file *part, const struct folder *folder,
                   const struct boundary *boundary, uint32_t rank, struct error *error);
void part_file_close(struct part_file *part);

/* Reads every byte, in the growth files too, and verifies the checksums. The bytes go to `buffers`,
 * unless that is NULL. */
int part_file_read(struct part_file *part, const struct buffer_map *buffers, struct error *error);

/* For each growth file with one intact copy, rewrites the other copy. */
int part_file_repair_growth(const struct folder *folder, const struct part_header *header);

/* Whether an errno means that data is corrupt (EBADMSG) or missing (ENOENT). Other errors say
 * nothing about the data. */
bool part_file_is_damage(int number);
