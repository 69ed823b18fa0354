/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stddef.h>

#include "common/wire/ports.h"
#include "plugin/cli/doctor/findings.h"

/* Checks that hosts can connect to each other on the site's ports=. */

#define PORT_PROBES_MAX 100 /* less than the smallest backlog of a listening socket */

/* Listens on the highest port of the range that is free, and returns the socket, or -1 after adding
 * a finding. Connections complete without being accepted. */
int port_check_listen(struct findings *findings, struct port_range range, uint16_t *port);

struct port_probe {
    const char *address;
    uint16_t port;
    int failure; /* an errno, or 0 */
};

/* Tries up to PORT_PROBES_MAX connections at once, for a few seconds. It sends nothing. */
void port_check_connect(struct port_probe *probes, size_t count);

/* Adds the finding for one probe. `direction` is a phrase such as "from login". */
void port_check_report(struct findings *findings, const struct port_probe *probe,
                       struct port_range range, const char *direction);
