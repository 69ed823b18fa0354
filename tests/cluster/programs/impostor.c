/* SPDX-License-Identifier: GPL-2.0-or-later */
/* impostor CLUSTER JOB UID PORT: speaks our protocol to a controller on this host, without the
 * check of the job's owner that smesh makes first. Exits 0 if it is let in. */
#include <stdlib.h>

#include "common/text/units.h"
#include "common/wire/link.h"
#include "common/wire/tcp.h"

static void on_opened(void *arg)
{
    exit(0);
}

static void on_closed(void *arg, int cause, const char *sentence)
{
    exit(1);
}

int main(int argc, char **argv)
{
    static const struct link_events events = {.opened = on_opened, .closed = on_closed};
    struct event_base *base = event_base_new();
    const char *munge = getenv("MUNGE_SOCKET");

    if (argc != 5 || !munge)
        return 2;

    struct auth_context auth = {.identity = {.job = (uint32_t)strtoul(argv[2], NULL, 10),
                                             .uid = (uid_t)strtoul(argv[3], NULL, 10)}};
    int fd = tcp_connect("", (uint16_t)strtoul(argv[4], NULL, 10), 0, NULL);

    snprintf(auth.identity.cluster, sizeof(auth.identity.cluster), "%s", argv[1]);
    snprintf(auth.munge_socket, sizeof(auth.munge_socket), "%s", munge);
    link_create(base, fd, &auth, false, MINUTE, &events, NULL);
    event_base_dispatch(base);
    return 2;
}
