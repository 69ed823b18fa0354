/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>

#include "common/text/error.h"

/* Non-blocking TCP sockets that send at once. Both return -1 with errno on failure. */

/* Listens on all addresses, of IPv4 and IPv6. */
int tcp_listen(uint16_t port);

/* Starts to connect to a host's name or address, or to this host if it is "". A name is looked up,
 * which may block. `choice` picks among its addresses, round robin. */
int tcp_connect(const char *host, uint16_t port, unsigned choice, struct error *error);

/* How many addresses there are to choose from. */
unsigned tcp_address_count(const char *host);
