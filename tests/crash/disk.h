/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* What a power cut would leave of a directory tree, by the weakest rules that POSIX allows: a file
 * has the bytes that it had when it was last synced, and a directory the names. All of it is held
 * in memory. These calls end the process if they fail. */
struct disk;

/* Treats everything that is now under `root` as synced. */
struct disk *disk_new(const char *root);
void disk_free(struct disk *disk);

/* Notes an fsync of the file or directory that `path` leads to. */
void disk_sync(struct disk *disk, const char *path);
void disk_sync_all(struct disk *disk);

/* A disk may also keep changes that were never synced. These select two such cases. */
void disk_sync_names(struct disk *disk);
void disk_sync_removals(struct disk *disk);

/* Replaces what is under the root by what was synced. Hard links come back as copies. */
void disk_write_out(const struct disk *disk);
