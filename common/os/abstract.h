/* SPDX-License-Identifier: MIT */
#pragma once

/* Unix sockets in Linux's abstract namespace. They need no shared directory, work across container
 * mounts, and vanish when the last descriptor is closed. Any user can connect, so check the
 * peer. */

#include <stdbool.h>
#include <sys/types.h>

/* `type` is as for socket(2), with close-on-exec added. Both return -1 with errno on failure.
 * abstract_bind also listens, except on a datagram socket; errno is EADDRINUSE if the name is
 * taken. */
int abstract_bind(const char *name, int type);
int abstract_connect(const char *name, int type);

/* Whether the other end of a connection is `uid` or root. */
bool abstract_peer_is(int fd, uid_t uid);
