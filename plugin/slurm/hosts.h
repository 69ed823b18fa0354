/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Expands and compresses host lists with libslurm, and recognizes the local host. None of these
 * asks a daemon. For untrusted text, use common/text/hostnames.h. */

#include <jansson.h>
#include <stdbool.h>

#include "common/text/text.h"

/* A new array of the names in a host list such as "n[1-3],m". NULL reads as an empty list. */
json_t *hosts_expand(const char *hostlist);
bool hosts_has(const json_t *names, const char *name);

/* Adds the names in a host list to the keys of an object. */
void hosts_add(json_t *nodes, const char *hostlist);

/* Adds the keys of an object to `out` as a short host list: "n[1-3]". */
void hosts_format(const json_t *nodes, struct text *out);

/* Whether a name or an address, such as a job's AllocNode, is this host. */
bool hosts_is_local(const char *name);
