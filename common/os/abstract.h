/* SPDX-License-Identifier: MIT */
#pragma once

/* Unix sockets in Linux's abstract namespace. They need no shared directory, work in containers,
 * and vanish with their last descriptor. Any user can connect, so check the peer. */

#include <stdbool.h>
#include <sys/types.h>

/* `type` is as for socket(2), plus close-on-exec. Both return -1 with errno on failure, which is
 * EADDRINUSE if the name is taken. abstract_bind also listens, except on a datagram socket. */
int abstract_bind(const char *name, int type);
int abstract_connect(const char *name, int type);

/* Whether the other end of a connection is `uid` or root. */
bool abstract_peer_is(int fd, uid_t uid);
