/* SPDX-License-Identifier: GPL-2.0-or-later */
/* For LD_PRELOAD: each credential costs a SIGPIPE, as when munged hangs up on the first try. */
#include <dlfcn.h>
#include <munge.h>
#include <signal.h>
#include <stdio.h>

munge_err_t munge_encode(char **cred, munge_ctx_t ctx, const void *buf, int len)
{
    __typeof__(munge_encode) *real = dlsym(RTLD_NEXT, "munge_encode");

    puts("munged hung up");
    raise(SIGPIPE);
    return real(cred, ctx, buf, len);
}
