/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A buffered work file that one thread writes or reads in sequence. Errors name the file. */
#pragma once

#include <stdio.h>

#include "contrib/reshard/fault.h"
#include "contrib/reshard/template.h"

#define SPOOL_BUFFER ((size_t)64 * 1024)

struct spool;

struct spool *spool_create(const char *path, struct fault *fault);
struct spool *spool_open(const char *path, struct fault *fault);

int spool_write(struct spool *spool, const void *bytes, size_t count, struct fault *fault);

/* Returns 1, 0 at the end of the file, or -1. */
int spool_read(struct spool *spool, void *bytes, size_t count, struct fault *fault);

/* Like spool_read, but the end of the file is an error: returns 0 or -1. */
int spool_need(struct spool *spool, void *bytes, size_t count, struct fault *fault);

int spool_seek(struct spool *spool, uint64_t offset, struct fault *fault);

/* Closes and frees a file, which may be NULL. Returns `result`, or -1 if the last write fails. */
int spool_finish(struct spool *spool, int result, struct fault *fault);

/* Write and read a whole file of one value. */
int spool_save(const char *path, const void *bytes, size_t count, struct fault *fault);
int spool_load(const char *path, void *bytes, size_t count, struct fault *fault);

/* Closes and frees a file that was only read, which may be NULL. */
void spool_close(struct spool *spool);
