/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/text/error.h"

/* Host lists as Slurm writes them, "n[01-04,7],gpu[1-2]-ib", at a cost that is bounded whatever the
 * text says. */

#define HOSTNAMES_MAX 16384
#define HOSTNAME_SIZE 256

typedef void hostname_visitor(const char *name, void *arg);

/* Costs O(length of the list). A refusal starts with the text. */
int hostnames_check(const char *list, struct error *error);

/* Visits each name in order; or none, if hostnames_check refuses the list. */
void hostnames_visit(const char *list, hostname_visitor *visit, void *arg);
