/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <signal.h>

/* munged hangs up on a client that is held up for 2 s. libmunge then tries again, but its write
 * raises SIGPIPE first, and the process may be a user's own. So whatever can reach libmunge runs
 * between these two calls. They affect only the calling thread, and keep errno. */
struct sigpipe {
    sigset_t mask;
    sigset_t pending;
};

void sigpipe_block(struct sigpipe *before);

/* Discards a SIGPIPE that was raised meanwhile, and restores the mask. */
void sigpipe_restore(const struct sigpipe *before);
