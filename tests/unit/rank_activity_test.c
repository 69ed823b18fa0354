/* SPDX-License-Identifier: MIT */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/hang/frame.h"
#include "common/hang/rank_activity.h"
#include "common/text/units.h"

#define PROCESSES_MAX 6
#define SPAN (10 * SECOND)

static const struct process_state spinning = {
    .state = THREAD_RUNNING,
    .computes = true,
    .waits = true,
    .communicates = true,
    .stack_hash = 7,
};
static const struct process_state sleeping = {.state = THREAD_SLEEP, .stack_hash = 8};
static const struct process_state script = {.state = THREAD_WAIT_CHILD};

/* Two samples of a rank, SPAN apart. */
static struct process_state before[PROCESSES_MAX];
static struct process_state now[PROCESSES_MAX];
static size_t count;

static int empty_rank(void **state)
{
    (void)state;
    count = 0;
    return 0;
}

/* Adds a process that is the same in both samples, and returns the later one to change. */
static struct process_state *add(struct process_state process, pid_t parent)
{
    process.pid = (pid_t)count + 1;
    process.parent = parent;
    before[count] = now[count] = process;
    return &now[count++];
}

static struct rank_activity activity_now(void)
{
    for (size_t i = 0; i < count; i++) {
        process_state_compare(&before[i], NULL, SECOND);
        process_state_compare(&now[i], &before[i], SECOND + SPAN);
    }
    return rank_activity_of(now, count, SECOND + SPAN);
}

static void a_rank_that_spins_in_one_wait_has_waited(void **state)
{
    (void)state;
    add(spinning, 0);

    struct rank_activity activity = activity_now();

    assert_int_equal(activity.state, RANK_WAITING);
    assert_int_equal(activity.waited, SPAN);
    assert_false(activity.advanced);
}

static const struct process_state deferred = {
    .state = THREAD_RUNNING, .stack_deferred = true, .may_compute = true};

static void a_running_rank_with_a_deferred_stack_is_busy_and_its_messages_are_progress(void **state)
{
    (void)state;
    add(deferred, 0);
    before->shm_hash = now->shm_hash = 1;
    assert_int_equal(activity_now().state, RANK_BUSY);
    assert_int_equal(activity_now().still, 0);
    assert_false(activity_now().advanced);
    now->shm_hash = 2;
    assert_true(activity_now().advanced);
}

static void a_wait_in_a_deferred_stack_began_when_the_stack_last_changed(void **state)
{
    (void)state;
    add(deferred, 0);
    *now = spinning;
    now->max_backdate = 6 * SECOND;
    now->stack_unchanged = 4 * SECOND;
    assert_false(activity_now().advanced);
    assert_int_equal(activity_now().waited, 4 * SECOND);
    assert_int_equal(activity_now().backdated_wait, 4 * SECOND);
    now->stack_unchanged = 9 * SECOND;
    assert_int_equal(activity_now().waited, 6 * SECOND);
    assert_int_equal(activity_now().backdated_wait, 9 * SECOND);
    now->stack_unchanged = 0;
    assert_true(activity_now().advanced);
}

static void any_change_in_a_waiters_hashes_or_counters_is_progress(void **state)
{
    uint64_t *const evidence[] = {&now->stack_hash,  &now->globals_hash, &now->shm_hash,
                                  &now->python_hash, &now->tcp_bytes,    &now->io_bytes};
    struct process_state waiter = spinning;

    waiter.python_hash = 1;
    for (size_t i = 0; i < sizeof(evidence) / sizeof(*evidence); i++) {
        empty_rank(state);
        add(waiter, 0);
        ++*evidence[i];
        assert_true(activity_now().advanced);
        assert_int_equal(activity_now().waited, 0);
    }
}

static void a_waiter_without_a_stack_hash_is_assumed_to_move(void **state)
{
    (void)state;
    add(spinning, 0)->stack_hash = 0;
    before->stack_hash = 0;
    assert_int_equal(activity_now().waited, 0);
}

static void a_loggers_variables_do_not_hide_a_wait(void **state)
{
    (void)state;
    add(spinning, 0);
    now->globals_hash++;
    now->thread_wakes++;
    assert_int_equal(activity_now().waited, SPAN);
}

static void a_librarys_heartbeat_does_not_hide_a_wait(void **state)
{
    (void)state;
    add(spinning, 0);
    now->tcp_bytes++;
    now->library_wakes++;
    assert_int_equal(activity_now().waited, SPAN);
}

static void a_waiter_that_wakes_from_a_lock_has_moved(void **state)
{
    (void)state;
    add((struct process_state){.state = THREAD_FUTEX, .waits = true, .communicates = true}, 0);
    assert_int_equal(activity_now().waited, SPAN);
    now->sleeps++;
    assert_true(activity_now().advanced);
}

static void a_rank_whose_threads_compute_does_not_wait(void **state)
{
    (void)state;
    add(spinning, 0)->threads_compute = true;

    struct rank_activity activity = activity_now();

    assert_int_equal(activity.state, RANK_BUSY);
    assert_int_equal(activity.waited + activity.still, 0);
}

static void computing_is_neither_progress_nor_stillness(void **state)
{
    (void)state;
    add((struct process_state){.state = THREAD_RUNNING, .computes = true}, 0);

    struct rank_activity activity = activity_now();

    assert_int_equal(activity.state, RANK_BUSY);
    assert_int_equal(activity.still, 0);
    assert_false(activity.advanced);
}

static void a_loop_of_sleeps_is_still_unless_its_stack_changes(void **state)
{
    (void)state;
    add(sleeping, 0)->sleeps += 10;
    assert_int_equal(activity_now().still, SPAN);
    now->stack_hash++;
    assert_int_equal(activity_now().still, 0);
}

static void other_threads_count_only_if_the_main_thread_waits_for_them(void **state)
{
    add(sleeping, 0)->thread_wakes++;
    assert_int_equal(activity_now().still, SPAN);

    empty_rank(state);
    add((struct process_state){.state = THREAD_FUTEX}, 0)->thread_wakes++;
    assert_int_equal(activity_now().still, 0);

    empty_rank(state);
    add((struct process_state){.state = THREAD_POLL}, 0);
    add(sleeping, 1)->io_bytes++;
    assert_int_equal(activity_now().still, 0);
}

static void a_script_is_represented_by_its_program_and_not_its_logger(void **state)
{
    (void)state;
    add(script, 0);
    add((struct process_state){.state = THREAD_SLEEP, .background = true}, 1)->io_bytes++;
    add(sleeping, 1);

    struct rank_activity activity = activity_now();

    assert_ptr_equal(activity.representative, &now[2]);
    assert_ptr_equal(rank_activity_find_program(now, count), &now[2]);
    assert_int_equal(activity.still, SPAN);
    assert_false(activity.advanced);
}

static void a_program_in_the_background_outweighs_a_script_that_polls(void **state)
{
    (void)state;
    add(script, 0);
    add((struct process_state){.state = THREAD_FUTEX, .background = true, .cpu = MINUTE}, 1);
    add(sleeping, 1);
    assert_ptr_equal(rank_activity_find_program(now, count), &now[1]);
}

static void a_pipe_to_tee_does_not_hide_a_wait(void **state)
{
    (void)state;
    add(script, 0);
    add(spinning, 1);
    add((struct process_state){.state = THREAD_BLOCKED}, 1)->io_bytes++;
    assert_int_equal(activity_now().waited, SPAN);
    assert_false(activity_now().advanced);
}

static void a_computing_child_keeps_a_sleeping_rank_busy(void **state)
{
    (void)state;
    add(sleeping, 0);
    add((struct process_state){.state = THREAD_RUNNING}, 1)->computes = true;
    assert_int_equal(activity_now().state, RANK_BUSY);
    assert_int_equal(activity_now().still, 0);
}

static void under_torchrun_the_process_that_does_not_wait_represents_the_rank(void **state)
{
    (void)state;
    add((struct process_state){.state = THREAD_SLEEP, .communicates = true}, 0)->sleeps++;
    add(spinning, 1);
    add((struct process_state){.state = THREAD_FUTEX, .communicates = true}, 1);
    add((struct process_state){.state = THREAD_POLL, .cpu = HOUR}, 3);

    struct rank_activity activity = activity_now();

    assert_ptr_equal(activity.representative, &now[2]);
    assert_true(activity.has_waiter);
    assert_int_equal(activity.state, RANK_BLOCKED);
    assert_int_equal(activity.waited, SPAN);
}

static void a_rank_stopped_inside_a_wait_does_not_wait(void **state)
{
    (void)state;
    add((struct process_state){.state = THREAD_STOPPED, .waits = true}, 0);

    struct rank_activity activity = activity_now();

    assert_int_equal(activity.state, RANK_STOPPED);
    assert_false(activity.has_waiter);
    assert_int_equal(activity.still, SPAN);
}

static void frames_are_classified_by_module_or_symbol(void **state)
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
        TEST(a_running_rank_with_a_deferred_stack_is_busy_and_its_messages_are_progress),
        TEST(a_wait_in_a_deferred_stack_began_when_the_stack_last_changed),
        TEST(any_change_in_a_waiters_hashes_or_counters_is_progress),
        TEST(a_waiter_without_a_stack_hash_is_assumed_to_move),
        TEST(a_loggers_variables_do_not_hide_a_wait),
        TEST(a_librarys_heartbeat_does_not_hide_a_wait),
        TEST(a_waiter_that_wakes_from_a_lock_has_moved),
        TEST(a_rank_whose_threads_compute_does_not_wait),
        TEST(computing_is_neither_progress_nor_stillness),
        TEST(a_loop_of_sleeps_is_still_unless_its_stack_changes),
        TEST(other_threads_count_only_if_the_main_thread_waits_for_them),
        TEST(a_script_is_represented_by_its_program_and_not_its_logger),
        TEST(a_program_in_the_background_outweighs_a_script_that_polls),
        TEST(a_pipe_to_tee_does_not_hide_a_wait),
        TEST(a_computing_child_keeps_a_sleeping_rank_busy),
        TEST(under_torchrun_the_process_that_does_not_wait_represents_the_rank),
        TEST(a_rank_stopped_inside_a_wait_does_not_wait),
        TEST(frames_are_classified_by_module_or_symbol),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
