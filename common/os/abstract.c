/* SPDX-License-Identifier: MIT */
#include "common/os/abstract.h"

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/os/file.h"

static int open_socket(const char *name, int type, bool binds)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strnlen(name, sizeof(address.sun_path) - 1);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
    bool listens = binds && (type & ~SOCK_NONBLOCK) != SOCK_DGRAM;
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -1;
    memcpy(address.sun_path + 1, name, length);

    int result = binds ? bind(fd, (struct sockaddr *)&address, size)
                       : connect(fd, (struct sockaddr *)&address, size);

    if (result == 0 && (!listens || listen(fd, SOMAXCONN) == 0))
        return fd;
    file_close(fd);
    return -1;
}

int abstract_bind(const char *name, int type)
{
    return open_socket(name, type, true);
}

int abstract_connect(const char *name, int type)
{
    return open_socket(name, type, false);
}

bool abstract_peer_is(int fd, uid_t uid)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == uid || peer.uid == 0);
}
