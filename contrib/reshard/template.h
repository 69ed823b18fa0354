/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A template stands for a list of names, as braces do in a shell: {0000..0099}, {0..90..10} and
 * {train,test}; the last braces vary fastest. Braces do not nest, and those that hold neither ".."
 * nor "," are plain text. The list is never held in memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/os/path.h"
#include "common/text/error.h"

#define TEMPLATE_NAMES_MAX UINT64_C(1000000000000000000)

/* Checks a template, and counts its names. */
int template_count(const char *template, uint64_t *count, struct error *error);

/* The name at `index`, in a template that template_count accepted. */
struct path template_name(const char *template, uint64_t index);

/* Whether a file's name matches the template if each range stands for any digits. Readers list
 * shards by a glob or by a range of their own, and would take such a file for one of the shards. */
bool template_resembles(const char *template, const char *name);
