/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/doctor/port_check.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/wire/tcp.h"

#define TIMEOUT (4 * SECOND) /* enough for three SYN packets */

int port_check_listen(struct findings *findings, struct port_range range, uint16_t *port)
{
    for (*port = range.high; *port >= range.low; --*port) {
        int fd = tcp_listen(*port);

        if (fd >= 0)
            return fd;
    }
    findings_add(
        findings, "ports", LEVEL_PROBLEM,
        "give ports= in plugstack.conf a range that is free, with a port for each job on a host",
        "cannot listen on any port of %u-%u: %s", range.low, range.high, strerror(errno));
    *port = 0;
    return -1;
}

static int wait_for_connect(int fd, int64_t deadline)
{
    int failure = ETIMEDOUT;

    if (TEMP_FAILURE_RETRY(
            poll(&(struct pollfd){fd, POLLOUT, 0}, 1, clock_poll_timeout(deadline))) > 0)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof(failure)});
    close(fd);
    return failure;
}

void port_check_connect(struct port_probe *probes, size_t count)
{
    int fds[PORT_PROBES_MAX];

    for (size_t i = 0; i < count; i++) {
        fds[i] = tcp_connect(probes[i].address, probes[i].port, 0, NULL);
        probes[i].failure = errno;
    }

    int64_t deadline = clock_steady() + TIMEOUT;

    for (size_t i = 0; i < count; i++) {
        if (fds[i] >= 0)
            probes[i].failure = wait_for_connect(fds[i], deadline);
    }
}

void port_check_report(struct findings *findings, const struct port_probe *probe,
                       struct port_range range, const char *direction)
{
    if (probe->failure == 0)
        findings_add(findings, "ports", LEVEL_OK, NULL, "%u-%u is open %s", range.low, range.high,
                     direction);
    else
        findings_add(findings, "ports", LEVEL_PROBLEM,
                     "open that range for TCP between all nodes and login hosts, or set ports= in "
                     "plugstack.conf to one that is open. Ranks that cannot reach their controller "
                     "are Unknown",
                     "%u-%u is closed %s: %s", range.low, range.high, direction,
                     strerror(probe->failure));
}
