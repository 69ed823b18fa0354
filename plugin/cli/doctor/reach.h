/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stddef.h>

#include "common/options/site.h"
#include "plugin/cli/doctor/findings.h"

/* Whether hosts can connect to each other within the site's ports=. */

#define REACH_MAX 100 /* below the shortest queue that a listening socket may have */

/* Listens on the highest port of the range that is free, and returns the socket, or -1 after adding
 * a finding. Connections complete without being accepted. */
int reach_listen(struct findings *findings, struct port_range range, uint16_t *port);

struct reach {
    const char *address;
    uint16_t port;
    int failure; /* an errno, or 0 */
};

/* Tries up to REACH_MAX connections at once, for a few seconds. It sends nothing. */
void reach_try(struct reach *reaches, size_t count);

/* Adds the finding for one of them. `way` is such as "from login". */
void reach_report(struct findings *findings, const struct reach *reach, struct port_range range,
                  const char *way);
