/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "common/wire/sigpipe.h"

#include <errno.h>

static sigset_t only_sigpipe(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    return set;
}

void sigpipe_block(struct sigpipe *before)
{
    sigset_t set = only_sigpipe();

    pthread_sigmask(SIG_BLOCK, &set, &before->mask);
    sigpending(&before->pending);
}

void sigpipe_restore(const struct sigpipe *before)
{
    sigset_t set = only_sigpipe();
    int saved = errno;

    if (!sigismember(&before->pending, SIGPIPE))
        sigtimedwait(&set, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before->mask, NULL);
    errno = saved;
}
