/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Sockets in Linux's abstract namespace: they need no shared folder, pass into containers, and go
 * when their last holder does. Anyone may reach one, so check who is at the other end.
 * `type` is as for socket(2); close-on-exec is added. Both return -1 with errno on failure. */

/* Binds, and listens unless it is a datagram socket. errno is EADDRINUSE if the name is taken. */
int abstract_bind(const char *name, int type);
int abstract_connect(const char *name, int type);

/* Whether the other end of a connection is `uid` or root. */
bool abstract_peer_is(int fd, uid_t uid);
