/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/restart/suspect_list.h"
#include "plugin/launcher/launcher.h"

/* Reads and adds to the user's suspects without ever stopping the run. Only a child process with a
 * timeout touches the state directory, and after one timeout no other child is started. */

/* The caller clears the list. On an error it prints why, and the list is empty. */
struct suspect_list suspects_child_load(const struct launcher *launcher);

/* Adds evidence against `node`, or prints why it cannot. */
void suspects_child_add(const struct launcher *launcher, const char *node,
                        enum suspect_reason reason, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* The child: `smesh-launcher suspects print`, or `smesh-launcher suspects add TEXT`. Both use the
 * format of the file. */
int suspects_child_main(int argc, char **argv);
