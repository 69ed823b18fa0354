/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/text/error.h"

/* Reads a whole file of at most `limit` bytes. The caller frees the result, which ends in an extra
 * NUL. `length` may be NULL. On failure, NULL with errno set. */
char *file_read(const char *path, size_t limit, size_t *length, struct error *error);

/* Reads a UTF-8 file as people save it: drops a BOM, and turns CRLF and CR into LF. A file with a
 * NUL in it, as UTF-16 has, is refused. */
char *file_read_text(const char *path, size_t limit, struct error *error);

/* Replaces a file, mode 0600, so that readers see the old bytes or the new and never a mix.
 * With `durable`, that also holds after a power cut, and file_sync_folder makes them the new. A
 * crash may leave a draft, named by the path, the mark and six characters. */
#define FILE_DRAFT_MARK ".smesh-draft-"
int file_replace(const char *path, const void *bytes, size_t count, bool durable,
                 struct error *error);

/* Makes the names in a folder durable. Returns 0, or -1 with errno set. */
int file_sync_folder(const char *path);

/* Writes all the bytes, waiting where `fd` is slow. Returns 0, or -1 with errno set. */
int file_write_all(int fd, const void *bytes, size_t count);

/* Closes each of these descriptors that is not -1. */
void file_close_all(const int *fds, size_t count);
