/* SPDX-License-Identifier: MIT */
#include "common/wire/credential.h"

#include <errno.h>
#include <munge.h>
#include <stdlib.h>
#include <string.h>

#include "common/wire/sigpipe.h"

static munge_ctx_t make_context(const struct auth_context *auth)
{
    munge_ctx_t context = munge_ctx_create();

    if (context && *auth->munge_socket)
        munge_ctx_set(context, MUNGE_OPT_SOCKET, auth->munge_socket);
    return context;
}

static void set_munge_error(munge_ctx_t context, munge_err_t result, struct error *error)
{
    const char *detail = context ? munge_ctx_strerror(context) : NULL;

    error_set(error, "munge: %s", detail ? detail : munge_strerror(result));
}

char *credential_make(const struct auth_context *auth, const void *payload, size_t size,
                      struct error *error)
{
    munge_ctx_t context = make_context(auth);
    munge_err_t result = EMUNGE_NO_MEMORY;
    char *credential = NULL;
    struct sigpipe before;

    if (context)
        result = munge_ctx_set(context, MUNGE_OPT_UID_RESTRICTION, auth->identity.uid);
    sigpipe_block(&before);
    if (result == EMUNGE_SUCCESS)
        result = munge_encode(&credential, context, payload, (int)size);
    sigpipe_restore(&before);
    if (result != EMUNGE_SUCCESS)
        set_munge_error(context, result, error);
    munge_ctx_destroy(context);
    errno = EACCES;
    return credential;
}

int credential_check(const struct auth_context *auth, const char *credential, void *payload,
                     size_t size, struct error *error)
{
    munge_ctx_t context = make_context(auth);
    munge_err_t result = EMUNGE_NO_MEMORY;
    void *bytes = NULL;
    int count = 0;
    uid_t uid = (uid_t)-1;
    struct sigpipe before;

    sigpipe_block(&before);
    if (context)
        result = munge_decode(credential, context, &bytes, &count, &uid, NULL);
    sigpipe_restore(&before);

    bool trusted = result == EMUNGE_SUCCESS && (uid == auth->identity.uid || uid == 0) &&
                   (size_t)count == size;

    if (trusted)
        memcpy(payload, bytes, size);
    else if (result == EMUNGE_SUCCESS)
        error_set(error, "the credential of user %u is not for this job", uid);
    else
        set_munge_error(context, result, error);
    if (bytes)
        explicit_bzero(bytes, (size_t)count);
    free(bytes);
    munge_ctx_destroy(context);
    errno = EACCES;
    return trusted ? 0 : -1;
}
