/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cmocka.h>

#include "plugin/spank/stderr_relay.h"

/* The relay's read blocks while this is set, and is otherwise delayed by 20 ms. */
static _Atomic bool blocked;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
ssize_t __real_read(int fd, void *bytes, size_t count);
ssize_t __wrap_read(int fd, void *bytes, size_t count);

ssize_t __wrap_read(int fd, void *bytes, size_t count)
{
    do
        poll(NULL, 0, 20);
    while (blocked);
    return __real_read(fd, bytes, count);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Attaches as a task would, and writes `text` to stderr. Returns Slurm's end of the stream. */
static int run_rank(struct stderr_relay *relay, struct board *board, uint32_t local,
                    const char *text)
{
    int own = dup(STDERR_FILENO);
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    dup2(ends[1], STDERR_FILENO);
    stderr_relay_attach(relay, &board->slots[local], local);

    ssize_t written = write(STDERR_FILENO, text, strlen(text));

    dup2(own, STDERR_FILENO);
    close(own);
    close(ends[1]);
    assert_int_equal(written, strlen(text));
    return ends[0];
}

static void a_late_answer_does_not_end_the_next_drain(void **state)
{
    struct board *board = calloc(1, board_size(2));
    struct stderr_relay *relay = stderr_relay_start(board, 2);

    blocked = true;

    int first = run_rank(relay, board, 0, "first\n");

    stderr_relay_drain(relay, 0);
    assert_string_equal(board->slots[0].tail, "");
    blocked = false;

    int second = run_rank(relay, board, 1, "second\n");

    stderr_relay_drain(relay, 1);
    assert_string_equal(board->slots[1].tail, "second\n");
    assert_string_equal(board->slots[0].tail, "first\n");
    stderr_relay_destroy(relay);
    close(first);
    close(second);
    free(board);
}

static void there_is_no_relay_where_descriptors_could_run_out(void **state)
{
    struct rlimit files;

    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, files.rlim_max});
    assert_null(stderr_relay_start(NULL, 256));
    setrlimit(RLIMIT_NOFILE, &files);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_late_answer_does_not_end_the_next_drain),
        cmocka_unit_test(there_is_no_relay_where_descriptors_could_run_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
