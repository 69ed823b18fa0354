/* SPDX-License-Identifier: MIT */
#pragma once

/* Reads and writes whole files, with size limits and atomic replacement. */

#include <stdbool.h>
#include <stddef.h>

#include "common/text/error.h"

/* Reads a whole file of at most `limit` bytes. The caller frees the result, which ends in an extra
 * NUL. `length` may be NULL. On failure, NULL with errno set. */
char *file_read(const char *path, size_t limit, size_t *length, struct error *error);

/* Reads a UTF-8 text file from any editor: drops a BOM, and turns CRLF and CR into LF. A file that
 * contains a NUL, as UTF-16 does, is refused. */
char *file_read_text(const char *path, size_t limit, struct error *error);

/* Atomically replaces a file, with mode 0600. With `durable`, a power cut also leaves either the
 * old or the new content, and the new content is safe once the directory is synced. A crash may
 * leave a temporary file, whose name is the path, this mark and six characters. */
#define FILE_TEMP_MARK ".smesh-draft-"
int file_replace(const char *path, const void *bytes, size_t count, bool durable,
                 struct error *error);

/* Calls fsync on a directory. Returns 0, or -1 with errno set. */
int file_sync_directory(const char *path);

/* Writes all the bytes, even if `fd` is non-blocking. Returns 0, or -1 with errno set. */
int file_write_all(int fd, const void *bytes, size_t count);

/* Maps new shared memory, whose size is sealed, and stores its descriptor. NULL with errno set. */
void *file_map_memory(const char *name, size_t size, int *fd);

/* Both skip a descriptor that is -1, and keep errno. */
void file_close(int fd);
void file_close_all(const int *fds, size_t count);
