/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A buffered work file that one thread writes or reads in sequence. Errors name the file. */
#pragma once

#include <stdint.h>

#include "contrib/reshard/reshard_error.h"

#define WORK_FILE_BUFFER ((size_t)64 * 1024)

struct work_file;

struct work_file *work_file_create(const char *path, struct fault *fault);
struct work_file *work_file_open(const char *path, struct fault *fault);

int work_file_write(struct work_file *file, const void *bytes, size_t count, struct fault *fault);

/* Returns 1, 0 at the end of the file, or -1. */
int work_file_read(struct work_file *file, void *bytes, size_t count, struct fault *fault);

/* Like work_file_read, but the end of the file is an error: returns 0 or -1. */
int work_file_read_exact(struct work_file *file, void *bytes, size_t count, struct fault *fault);

int work_file_seek(struct work_file *file, uint64_t offset, struct fault *fault);

/* Reads one element of a file that is an array. */
int work_file_read_at(struct work_file *file, uint64_t index, void *element, size_t size,
                      struct fault *fault);

/* Closes and frees a file, which may be NULL. Returns `result`, or -1 if the last write fails. */
int work_file_finish(struct work_file *file, int result, struct fault *fault);

/* Write and read a whole file of one value. */
int work_file_save(const char *path, const void *bytes, size_t count, struct fault *fault);
int work_file_load(const char *path, void *bytes, size_t count, struct fault *fault);

/* Closes and frees a file that was only read, which may be NULL. */
void work_file_close(struct work_file *file);
