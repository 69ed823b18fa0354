/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/tcp_stats.h"

#include <dirent.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>

#include "common/os/clock.h"
#include "common/os/path.h"
#include "common/text/prefix.h"

#define CACHE_TIME (100 * MILLISECOND)
#define SOCKETS_MAX 65536
#define STATE_ESTABLISHED 1

struct counter {
    uint64_t inode;
    uint64_t bytes;
};

/* The node's connections, by inode. */
static struct counter counters[SOCKETS_MAX];
static size_t counter_count;

static int by_inode(const void *a, const void *b)
{
    uint64_t left = ((const struct counter *)a)->inode;
    uint64_t right = ((const struct counter *)b)->inode;

    return (left > right) - (left < right);
}

static void add_counter(const struct nlmsghdr *header)
{
    const struct inet_diag_msg *connection = NLMSG_DATA(header);
    long left = (long)header->nlmsg_len - (long)NLMSG_LENGTH(sizeof(*connection));

    for (const struct rtattr *attribute = (const struct rtattr *)(connection + 1);
         RTA_OK(attribute, left); attribute = RTA_NEXT(attribute, left)) {
        struct tcp_info info = {0};

        if (attribute->rta_type != INET_DIAG_INFO || counter_count == SOCKETS_MAX)
            continue;
        memcpy(&info, RTA_DATA(attribute), MIN(RTA_PAYLOAD(attribute), sizeof(info)));
        counters[counter_count++] = (struct counter){
            connection->idiag_inode, info.tcpi_bytes_acked + info.tcpi_bytes_received};
    }
}

/* Returns whether more of the kernel's answer is to come. */
static bool add_counters(struct nlmsghdr *header, ssize_t left)
{
    for (; NLMSG_OK(header, left); header = NLMSG_NEXT(header, left)) {
        if (header->nlmsg_type != SOCK_DIAG_BY_FAMILY)
            return false;
        add_counter(header);
    }
    return true;
}

static void list_connections(int fd, uint8_t family)
{
    static struct nlmsghdr answer[2048];
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 query;
    } request = {
        .header = {sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 0, 0},
        .query = {.sdiag_family = family,
                  .sdiag_protocol = IPPROTO_TCP,
                  .idiag_ext = 1 << (INET_DIAG_INFO - 1),
                  .idiag_states = 1 << STATE_ESTABLISHED},
    };
    ssize_t size = send(fd, &request, sizeof(request), 0);

    while (size > 0 && (size = recv(fd, answer, sizeof(answer), 0)) > 0 &&
           add_counters(answer, size))
        continue;
}

static void refresh(void)
{
    static int64_t read_at;

    if (read_at && clock_steady() - read_at < CACHE_TIME)
        return;

    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

    counter_count = 0;
    if (fd >= 0) {
        list_connections(fd, AF_INET);
        list_connections(fd, AF_INET6);
        close(fd);
    }
    qsort(counters, counter_count, sizeof(*counters), by_inode);
    read_at = clock_steady();
}

uint64_t tcp_stats_bytes(pid_t pid)
{
    DIR *directory = opendir(path_format("/proc/%d/fd", pid).text);
    uint64_t bytes = 0;

    if (!directory)
        return 0;
    for (struct dirent *entry; (entry = readdir(directory));) {
        char target[32] = "";

        if (readlinkat(dirfd(directory), entry->d_name, target, sizeof(target) - 1) < 0 ||
            !starts_with(target, "socket:["))
            continue;
        refresh();

        struct counter key = {.inode = strtoull(target + strlen("socket:["), NULL, 10)};
        const struct counter *found = bsearch(&key, counters, counter_count, sizeof(key), by_inode);

        bytes += found ? found->bytes : 0;
    }
    closedir(directory);
    return bytes;
}
