/* SPDX-License-Identifier: MIT */
#include "contrib/libsmesh/retry.h"

#include <errno.h>
#include <time.h>
#include <unistd.h>

#define FIRST_PAUSE_MS 10L
#define PAUSES_MAX 10

/* What a shared file system returns while a server is down, or a client's cache is stale. */
static bool is_transient(int number)
{
    switch (number) {
    case EAGAIN:
    case ECOMM:
    case ECONNRESET:
    case EHOSTDOWN:
    case EINTR:
    case EIO:
    case ENOENT:
    case ENOTCONN:
    case EREMOTEIO:
    case ESHUTDOWN:
    case ESTALE:
    case ETIMEDOUT:
        return true;
    default:
        return false;
    }
}

bool retry_after_pause(struct retry *retry)
{
    int saved = errno;

    if (!is_transient(saved) || retry->pauses == PAUSES_MAX)
        return false;

    long milliseconds = FIRST_PAUSE_MS << retry->pauses++;
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000};

    TEMP_FAILURE_RETRY(nanosleep(&left, &left));
    errno = saved;
    return true;
}
