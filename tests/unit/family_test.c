/* SPDX-License-Identifier: MIT */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/hang/family.h"
#include "common/hang/frame.h"
#include "common/text/units.h"

#define MOST 6
#define SPAN (10 * SECOND)

static const struct member spinning = {
    .pose = POSE_RUNNING,
    .computes = true,
    .waits = true,
    .communicates = true,
    .fingerprint = 7,
};
static const struct member napping = {.pose = POSE_NAP, .fingerprint = 8};
static const struct member script = {.pose = POSE_CHILD};

/* Two looks at a rank, SPAN apart. */
static struct member before[MOST];
static struct member now[MOST];
static size_t count;

static int empty_rank(void **state)
{
    (void)state;
    count = 0;
    return 0;
}

/* Adds a process that is the same in both looks, and returns the later one to change. */
static struct member *add(struct member member, pid_t parent)
{
    member.pid = (pid_t)count + 1;
    member.parent = parent;
    before[count] = now[count] = member;
    return &now[count++];
}

static struct sighting sight(void)
{
    for (size_t i = 0; i < count; i++) {
        member_follow(&before[i], NULL, SECOND);
        member_follow(&now[i], &before[i], SECOND + SPAN);
    }
    return family_sight(now, count, SECOND + SPAN);
}

static void a_rank_that_spins_in_one_wait_has_waited(void **state)
{
    (void)state;
    add(spinning, 0);

    struct sighting sighting = sight();

    assert_int_equal(sighting.state, RANK_WAITING);
    assert_int_equal(sighting.waited, SPAN);
    assert_false(sighting.advanced);
}

static const struct member unread = {.pose = POSE_RUNNING, .unread = true, .may_compute = true};

static void a_rank_that_runs_unread_is_busy_and_its_messages_are_progress(void **state)
{
    (void)state;
    add(unread, 0);
    before->shared = now->shared = 1;
    assert_int_equal(sight().state, RANK_BUSY);
    assert_int_equal(sight().still, 0);
    assert_false(sight().advanced);
    now->shared = 2;
    assert_true(sight().advanced);
}

static void a_wait_that_is_read_late_began_when_its_stack_last_changed(void **state)
{
    (void)state;
    add(unread, 0);
    *now = spinning;
    now->credit = 6 * SECOND;
    now->unchanged = 4 * SECOND;
    assert_false(sight().advanced);
    assert_int_equal(sight().waited, 4 * SECOND);
    assert_int_equal(sight().calm, 4 * SECOND);
    now->unchanged = 9 * SECOND;
    assert_int_equal(sight().waited, 6 * SECOND);
    assert_int_equal(sight().calm, 9 * SECOND);
    now->unchanged = 0;
    assert_true(sight().advanced);
}

static void any_change_in_what_a_waiter_owns_is_progress(void **state)
{
    uint64_t *const evidence[] = {&now->fingerprint, &now->data,    &now->shared,
                                  &now->script,      &now->traffic, &now->bytes};
    struct member waiter = spinning;

    waiter.script = 1;
    for (size_t i = 0; i < sizeof(evidence) / sizeof(*evidence); i++) {
        empty_rank(state);
        add(waiter, 0);
        ++*evidence[i];
        assert_true(sight().advanced);
        assert_int_equal(sight().waited, 0);
    }
}

static void a_waiter_without_a_fingerprint_is_taken_to_move(void **state)
{
    (void)state;
    add(spinning, 0)->fingerprint = 0;
    before->fingerprint = 0;
    assert_int_equal(sight().waited, 0);
}

static void a_loggers_variables_do_not_hide_a_wait(void **state)
{
    (void)state;
    add(spinning, 0);
    now->data++;
    now->helpers++;
    assert_int_equal(sight().waited, SPAN);
}

static void a_librarys_heartbeat_does_not_hide_a_wait(void **state)
{
    (void)state;
    add(spinning, 0);
    now->traffic++;
    now->library++;
    assert_int_equal(sight().waited, SPAN);
}

static void a_waiter_that_wakes_from_a_lock_has_moved(void **state)
{
    (void)state;
    add((struct member){.pose = POSE_LOCK, .waits = true, .communicates = true}, 0);
    assert_int_equal(sight().waited, SPAN);
    now->sleeps++;
    assert_true(sight().advanced);
}

static void a_rank_whose_threads_compute_does_not_wait(void **state)
{
    (void)state;
    add(spinning, 0)->helpers_compute = true;

    struct sighting sighting = sight();

    assert_int_equal(sighting.state, RANK_BUSY);
    assert_int_equal(sighting.waited + sighting.still, 0);
}

static void computing_is_neither_progress_nor_stillness(void **state)
{
    (void)state;
    add((struct member){.pose = POSE_RUNNING, .computes = true}, 0);

    struct sighting sighting = sight();

    assert_int_equal(sighting.state, RANK_BUSY);
    assert_int_equal(sighting.still, 0);
    assert_false(sighting.advanced);
}

static void a_loop_of_naps_is_still_unless_it_counts(void **state)
{
    (void)state;
    add(napping, 0)->sleeps += 10;
    assert_int_equal(sight().still, SPAN);
    now->fingerprint++;
    assert_int_equal(sight().still, 0);
}

static void a_trickle_counts_only_if_the_main_thread_waits_for_it(void **state)
{
    add(napping, 0)->helpers++;
    assert_int_equal(sight().still, SPAN);

    empty_rank(state);
    add((struct member){.pose = POSE_LOCK}, 0)->helpers++;
    assert_int_equal(sight().still, 0);

    empty_rank(state);
    add((struct member){.pose = POSE_POLL}, 0);
    add(napping, 1)->bytes++;
    assert_int_equal(sight().still, 0);
}

static void a_script_speaks_through_its_program_and_not_its_logger(void **state)
{
    (void)state;
    add(script, 0);
    add((struct member){.pose = POSE_NAP, .background = true}, 1)->bytes++;
    add(napping, 1);

    struct sighting sighting = sight();

    assert_ptr_equal(sighting.speaker, &now[2]);
    assert_ptr_equal(family_head(now, count), &now[2]);
    assert_int_equal(sighting.still, SPAN);
    assert_false(sighting.advanced);
}

static void a_program_in_the_background_outweighs_a_script_that_polls(void **state)
{
    (void)state;
    add(script, 0);
    add((struct member){.pose = POSE_LOCK, .background = true, .cpu = MINUTE}, 1);
    add(napping, 1);
    assert_ptr_equal(family_head(now, count), &now[1]);
}

static void a_pipe_to_tee_does_not_hide_a_wait(void **state)
{
    (void)state;
    add(script, 0);
    add(spinning, 1);
    add((struct member){.pose = POSE_BLOCKED}, 1)->bytes++;
    assert_int_equal(sight().waited, SPAN);
    assert_false(sight().advanced);
}

static void a_computing_child_keeps_a_sleeping_rank_busy(void **state)
{
    (void)state;
    add(napping, 0);
    add((struct member){.pose = POSE_RUNNING}, 1)->computes = true;
    assert_int_equal(sight().state, RANK_BUSY);
    assert_int_equal(sight().still, 0);
}

static void under_torchrun_the_worker_that_does_not_wait_speaks(void **state)
{
    (void)state;
    add((struct member){.pose = POSE_NAP, .communicates = true}, 0)->sleeps++;
    add(spinning, 1);
    add((struct member){.pose = POSE_LOCK, .communicates = true}, 1);
    add((struct member){.pose = POSE_POLL, .cpu = HOUR}, 3);

    struct sighting sighting = sight();

    assert_ptr_equal(sighting.speaker, &now[2]);
    assert_true(sighting.has_waiter);
    assert_int_equal(sighting.state, RANK_BLOCKED);
    assert_int_equal(sighting.waited, SPAN);
}

static void a_rank_stopped_inside_a_wait_does_not_wait(void **state)
{
    (void)state;
    add((struct member){.pose = POSE_STOPPED, .waits = true}, 0);

    struct sighting sighting = sight();

    assert_int_equal(sighting.state, RANK_STOPPED);
    assert_false(sighting.has_waiter);
    assert_int_equal(sighting.still, SPAN);
}

static void frames_are_told_by_module_or_symbol(void **state)
{
    (void)state;
    assert_int_equal(frame_kind("libmpi.so.40", ""), FRAME_WAIT);
    assert_int_equal(frame_kind("static-solver", "PMPI_Recv"), FRAME_WAIT);
    assert_int_equal(frame_kind("libtorch_cpu.so", "_ZN4c10d4Work4waitEv"), FRAME_WAIT);
    assert_int_equal(frame_kind("libcuda.so.1", "cuStreamSynchronize"), FRAME_WAIT);
    assert_int_equal(frame_kind("libmpich.so.12", "PMPI_Wtime"), FRAME_QUERY);
    assert_int_equal(frame_kind("libc.so.6", "sleep"), FRAME_SYSTEM);
    assert_int_equal(frame_kind("libtorch_cpu.so", "_ZN2at6native3addEv"), FRAME_OWN);
    assert_int_equal(frame_kind("libmpir.so.23", "mpn_mul"), FRAME_OWN);
    assert_int_equal(frame_kind("solver", "mpi_worker"), FRAME_OWN);
}

#define TEST(name) cmocka_unit_test_setup(name, empty_rank)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_rank_that_spins_in_one_wait_has_waited),
        TEST(a_rank_that_runs_unread_is_busy_and_its_messages_are_progress),
        TEST(a_wait_that_is_read_late_began_when_its_stack_last_changed),
        TEST(any_change_in_what_a_waiter_owns_is_progress),
        TEST(a_waiter_without_a_fingerprint_is_taken_to_move),
        TEST(a_loggers_variables_do_not_hide_a_wait),
        TEST(a_librarys_heartbeat_does_not_hide_a_wait),
        TEST(a_waiter_that_wakes_from_a_lock_has_moved),
        TEST(a_rank_whose_threads_compute_does_not_wait),
        TEST(computing_is_neither_progress_nor_stillness),
        TEST(a_loop_of_naps_is_still_unless_it_counts),
        TEST(a_trickle_counts_only_if_the_main_thread_waits_for_it),
        TEST(a_script_speaks_through_its_program_and_not_its_logger),
        TEST(a_program_in_the_background_outweighs_a_script_that_polls),
        TEST(a_pipe_to_tee_does_not_hide_a_wait),
        TEST(a_computing_child_keeps_a_sleeping_rank_busy),
        TEST(under_torchrun_the_worker_that_does_not_wait_speaks),
        TEST(a_rank_stopped_inside_a_wait_does_not_wait),
        TEST(frames_are_told_by_module_or_symbol),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
