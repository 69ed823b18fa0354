/* SPDX-License-Identifier: MIT */
#include "common/wire/tcp.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>

#include "common/os/file.h"

#define BACKLOG 65535

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

static int open_socket(int family)
{
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0)
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return fd;
}

int tcp_listen(uint16_t port)
{
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(port)};
    int fd = open_socket(AF_INET6);
    bool is_six = fd >= 0;

    if (is_six)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    else if ((fd = open_socket(AF_INET)) < 0)
        return -1;
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);

    int result = is_six ? bind(fd, (struct sockaddr *)&six, sizeof(six))
                        : bind(fd, (struct sockaddr *)&four, sizeof(four));

    if (result == 0 && listen(fd, BACKLOG) == 0)
        return fd;
    file_close(fd);
    return -1;
}

unsigned tcp_address_count(const char *host)
{
    struct addrinfo *addresses;
    unsigned count = 0;

    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses) != 0)
        return 0;
    for (const struct addrinfo *address = addresses; address; address = address->ai_next)
        count++;
    freeaddrinfo(addresses);
    return count;
}

int tcp_connect(const char *host, uint16_t port, unsigned choice, struct error *error)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *addresses;
    char service[8];

    snprintf(service, sizeof(service), "%u", port);

    int result = getaddrinfo(*host ? host : "127.0.0.1", service, &hints, &addresses);

    if (result != 0) {
        errno = EHOSTUNREACH;
        return error_set(error, "cannot find the address of %s: %s", host, gai_strerror(result));
    }

    const struct addrinfo *address = addresses;

    while (choice-- > 0)
        address = address->ai_next ? address->ai_next : addresses;

    int fd = open_socket(address->ai_family);

    if (fd < 0 ||
        (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS)) {
        error_errno(error, "cannot connect to port %u of %s", port, *host ? host : "this host");
        file_close(fd);
        fd = -1;
    }
    freeaddrinfo(addresses);
    return fd;
}
