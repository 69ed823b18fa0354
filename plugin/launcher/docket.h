/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/restart/suspect_list.h"
#include "plugin/launcher/launch.h"

/* The launcher's use of the user's suspects. A fault here never stops a run: only a child with a
 * deadline touches the state folder, and once that has run out, no other is started. */

/* For the caller to clear. */
struct suspect_list docket_read(const struct launch *launch);

/* Adds evidence against `node`, or says why it cannot. */
void docket_add(const struct launch *launch, const char *node, enum suspect_reason reason,
                const char *format, ...) __attribute__((format(printf, 4, 5)));

/* The child: `smesh-launcher suspects print`, or `smesh-launcher suspects add TEXT`. Both use the
 * format of the file. */
int docket_main(int argc, char **argv);
