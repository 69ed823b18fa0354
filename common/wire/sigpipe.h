/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <errno.h>
#include <signal.h>

/* Suppresses SIGPIPE around calls that can reach libmunge. munged disconnects a client that stalls
 * for 2 s. libmunge then retries, but its write raises SIGPIPE first, and the process may be a
 * user's own. Both functions affect only the calling thread, and keep errno. */
struct sigpipe {
    sigset_t only; /* SIGPIPE */
    sigset_t mask;
    sigset_t pending;
};

static inline void sigpipe_block(struct sigpipe *before)
{
    sigemptyset(&before->only);
    sigaddset(&before->only, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &before->only, &before->mask);
    sigpending(&before->pending);
}

/* Discards a SIGPIPE that was raised meanwhile, and restores the mask. */
static inline void sigpipe_restore(const struct sigpipe *before)
{
    int saved = errno;

    if (!sigismember(&before->pending, SIGPIPE))
        sigtimedwait(&before->only, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before->mask, NULL);
    errno = saved;
}
