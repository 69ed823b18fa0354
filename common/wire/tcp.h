/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>

#include "common/text/error.h"

/* Non-blocking TCP sockets with TCP_NODELAY. The functions that return one give -1 with errno on
 * failure. */

/* Listens on all addresses, of IPv4 and IPv6. */
int tcp_listen(uint16_t port);

/* Starts to connect to a host name or address, or to this host if it is "". Resolving a name may
 * block. `choice` selects one of its addresses, modulo their number. */
int tcp_connect(const char *host, uint16_t port, unsigned choice, struct error *error);

/* How many addresses the host has. */
unsigned tcp_address_count(const char *host);
