/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/proto/helper.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

bool helper_packet_send(int fd, enum helper_packet_type type, const char *format, ...)
{
    struct helper_packet packet;
    va_list args;

    packet.type = (char)type;
    va_start(args, format);
    vsnprintf(packet.text, sizeof(packet.text), format, args);
    va_end(args);
    return send(fd, &packet, 1 + strlen(packet.text), MSG_NOSIGNAL) > 0;
}

char helper_packet_receive(int fd, struct helper_packet *packet, int timeout_ms)
{
    ssize_t count = 0;

    packet->type = 0;
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms)) > 0)
        count = recv(fd, packet, sizeof(*packet) - 1, 0);
    packet->text[count > 0 ? count - 1 : 0] = '\0';
    return packet->type;
}
