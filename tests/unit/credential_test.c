/* SPDX-License-Identifier: MIT */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <munge.h>
#include <signal.h>
#include <stdlib.h>

#include "common/wire/credential.h"

/* These replace libmunge, and act as if munged had disconnected and the retry had worked. */
munge_err_t munge_encode(char **cred, munge_ctx_t ctx, const void *buf, int len)
{
    raise(SIGPIPE);
    *cred = calloc(1, 1);
    return EMUNGE_SUCCESS;
}

munge_err_t munge_decode(const char *cred, munge_ctx_t ctx, void **buf, int *len, uid_t *uid,
                         gid_t *gid)
{
    raise(SIGPIPE);
    *buf = calloc(1, 1);
    *len = 1;
    *uid = 0;
    return EMUNGE_SUCCESS;
}

static volatile sig_atomic_t deliveries;

static void count_delivery(int number)
{
    deliveries++;
}

static void mask_sigpipe(int how)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    sigprocmask(how, &set, NULL);
}

static int catch_sigpipe(void **state)
{
    deliveries = 0;
    mask_sigpipe(SIG_UNBLOCK);
    return sigaction(SIGPIPE, &(struct sigaction){.sa_handler = count_delivery}, NULL);
}

static void make_and_check(void)
{
    struct auth_context auth = {0};
    char payload = 0;
    char *credential = credential_make(&auth, &payload, 1, NULL);

    assert_non_null(credential);
    assert_int_equal(credential_check(&auth, credential, &payload, 1, NULL), 0);
    free(credential);
}

static void a_disconnect_by_munged_raises_no_sigpipe(void **state)
{
    make_and_check();
    assert_int_equal(deliveries, 0);
    raise(SIGPIPE);
    assert_int_equal(deliveries, 1);
}

static void the_callers_own_pending_sigpipe_is_kept(void **state)
{
    mask_sigpipe(SIG_BLOCK);
    raise(SIGPIPE);
    make_and_check();
    assert_int_equal(deliveries, 0);
    mask_sigpipe(SIG_UNBLOCK);
    assert_int_equal(deliveries, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_disconnect_by_munged_raises_no_sigpipe, catch_sigpipe),
        cmocka_unit_test_setup(the_callers_own_pending_sigpipe_is_kept, catch_sigpipe),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
