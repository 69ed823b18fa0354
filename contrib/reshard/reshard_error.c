/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/reshard_error.h"

#include <errno.h>
#include <string.h>

char *fault_show(char out[SHOWN_SIZE], const char *name)
{
    static const char cut[] = "...";
    size_t room = SHOWN_SIZE - strlen(cut);
    size_t length = name ? strlen(name) : 0;

    if (length < SHOWN_SIZE)
        return sanitize_string(out, SHOWN_SIZE, name);
    sanitize_string(mempcpy(out, cut, strlen(cut)), room, name + length - (room - 1));
    return out;
}

int fault_system(struct fault *fault, const char *verb, const char *path)
{
    bool full = errno == ENOSPC || errno == EDQUOT;
    char buffer[128];

    fault->bad_input = false;
    return error_set(&fault->error, "cannot %s %s: %s%s", verb, SHOW(path),
                     strerror_r(errno, buffer, sizeof(buffer)),
                     full ? "; make room and run again" : "");
}
