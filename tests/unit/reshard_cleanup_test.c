/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How the ranks of a reshard remove their work directory, on a clock that only poll advances. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/text/units.h"
#include "contrib/reshard/work_dir.h"

int64_t __wrap_clock_steady(void);
int __wrap_poll(struct pollfd *fds, nfds_t count, int milliseconds);

static struct work_dir work;
static int64_t now;
static void (*after_a_second)(void);

static bool exists(const char *name)
{
    return access(work_dir_path(&work, "%s", name).text, F_OK) == 0;
}

static void mark(const char *name)
{
    assert_int_equal(work_dir_mark(work_dir_path(&work, "%s", name).text), 0);
}

int64_t __wrap_clock_steady(void)
{
    return now;
}

int __wrap_poll(struct pollfd *fds, nfds_t count, int milliseconds)
{
    (void)fds;
    (void)count;
    assert_int_equal(work.lock, -1);
    assert_true(exists("."));
    now += milliseconds * MILLISECOND;
    if (now == SECOND && after_a_second)
        after_a_second();
    return 0;
}

static int create_work_dir(void **state)
{
    (void)state;
    now = 0;
    after_a_second = NULL;
    work.path = path_format("/tmp/reshard_cleanup_test.XXXXXX");
    work.lock = mkdtemp(work.path.text) ? open(work.path.text, O_RDONLY | O_CLOEXEC) : -1;
    return work.lock < 0 ? -1 : 0;
}

static void assert_leaves_after(int rank, int size, int64_t duration)
{
    work_dir_leave(&work, rank, size);
    assert_int_equal(now, duration);
    assert_int_equal(work.lock, -1);
    assert_false(exists("."));
}

static void rank_1_ends(void)
{
    assert_true(exists("ended.0"));
    mark("ended.1");
}

static void rank_0_waits_for_every_rank(void **state)
{
    (void)state;
    mark("ended.2");
    mark("ended.3");
    after_a_second = rank_1_ends;
    assert_leaves_after(0, 3, SECOND);
}

static void rank_0_stops_waiting_at_its_deadline(void **state)
{
    (void)state;
    assert_leaves_after(0, 2, 2 * SECOND);
}

static void with_no_rank_to_wait_for_the_directory_goes_at_once(void **state)
{
    (void)state;
    assert_leaves_after(0, 0, 0);
}

static void rank_0_removes_the_directory(void)
{
    assert_true(exists("ended.1"));
    work_dir_remove(work.path.text);
}

static void other_ranks_wait_for_the_directory_to_go(void **state)
{
    (void)state;
    mark("ended.0");
    after_a_second = rank_0_removes_the_directory;
    assert_leaves_after(1, 2, SECOND);
}

static void another_rank_removes_the_directory_if_rank_0_is_dead(void **state)
{
    (void)state;
    assert_leaves_after(1, 2, 3 * SECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(rank_0_waits_for_every_rank, create_work_dir),
        cmocka_unit_test_setup(rank_0_stops_waiting_at_its_deadline, create_work_dir),
        cmocka_unit_test_setup(with_no_rank_to_wait_for_the_directory_goes_at_once,
                               create_work_dir),
        cmocka_unit_test_setup(other_ranks_wait_for_the_directory_to_go, create_work_dir),
        cmocka_unit_test_setup(another_rank_removes_the_directory_if_rank_0_is_dead,
                               create_work_dir),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
