/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/text/error.h"

/* Checks and expands host lists in Slurm's syntax, "n[01-04,7],gpu[1-2]-ib". It needs only libc and
 * its cost is bounded for any input, so it suits untrusted text and the plugins that Slurm loads.
 * plugin/slurm/hosts.h handles the lists that libslurm itself must interpret. */

#define HOSTNAMES_MAX 16384
#define HOSTNAME_SIZE 256

typedef void hostname_visitor(const char *name, void *arg);

/* Costs O(length of the list). The error message starts with the list. */
int hostnames_check(const char *list, struct error *error);

/* Visits each name in order; or none, if hostnames_check refuses the list. */
void hostnames_visit(const char *list, hostname_visitor *visit, void *arg);
