/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The calls of smesh.h in one process: adding states, saving, and what is refused. */
#include <stdlib.h>
#include <sys/resource.h>

#include "tests/unit/checkpoint_fixture.h"

static void a_lone_process_is_a_mesh_of_one(void **unused)
{
    int64_t value = -5;

    (void)unused;
    assert_int_equal(smesh_rank(), 0);
    assert_int_equal(smesh_size(), 1);
    assert_int_equal(smesh_attempt(), 0);
    assert_string_equal(smesh_role(), "");
    assert_fails(smesh_coordinate("dp"), ENOENT, "'dp'");
    smesh_beat();
    assert_int_equal(smesh_ready() | smesh_progress("half") | smesh_barrier(), 0);
    assert_int_equal(smesh_minimum(&value), 0);
    assert_int_equal(value, -5);
}

static void each_run_resumes_from_the_last_and_keeps_two_boundaries(void **unused)
{
    (void)unused;
    resume_and_save(0, 3);
    resume_and_save(3, 3);
    resume_and_save(3, 7);
    resume_and_save(7, 8);
    assert_int_equal(file_size("ckpt/boundary-6.2"), -1);
    assert_true(file_size("ckpt/boundary-7.2") > 0);
    assert_int_equal(file_size("ckpt/growth.2/rank-0-of-1"), 4 * (8 + STRIDE));
    resume_and_save(8, 8);
}

static void a_row_that_is_written_after_its_save_is_refused(void **unused)
{
    smesh_checkpoint *checkpoint = open_checkpoint();

    (void)unused;
    assert_int_equal(smesh_checkpoint_save(checkpoint, 1), 0);
    assert_fails(save_step(checkpoint, 2), EINVAL, "bytes of 'history' have changed");
    smesh_checkpoint_abandon(checkpoint);
}

static void assert_mismatch(const char *label, size_t weights, size_t history, const char *words)
{
    smesh_checkpoint *checkpoint = smesh_checkpoint_open("ckpt", label);

    live = program_at(0);
    smesh_checkpoint_add(checkpoint, "weights", live.weights, weights, 0, NULL);
    smesh_checkpoint_add(checkpoint, "history", live.history, history, STRIDE, NULL);
    assert_fails(smesh_checkpoint_restore(checkpoint), EINVAL, words);
    assert_is_at(0);
    assert_fails(smesh_checkpoint_save(checkpoint, 1), EINVAL, "holds boundary 3 already");
    assert_int_equal(smesh_checkpoint_close(checkpoint), 0);
}

static void another_label_or_layout_is_refused_and_changes_nothing(void **unused)
{
    (void)unused;
    resume_and_save(0, 3);
    assert_mismatch("lr=2", 40, sizeof(live.history), "label was 'lr=1', and is 'lr=2'");
    assert_mismatch("lr=1", 32, sizeof(live.history),
                    "'weights' was saved with 40 bytes, and has 32");
    assert_mismatch("lr=1", 40, 2 * (size_t)STRIDE, "past the end of state 'history'");
    resume_and_save(3, 3);
}

static void a_boundary_is_not_taken_for_an_empty_folder(void **unused)
{
    (void)unused;
    resume_and_save(0, 3);
    assert_fails(smesh_checkpoint_open("ckpt/boundary-3.1", NULL) ? 0 : -1, EINVAL,
                 "is one boundary of a checkpoint");
}

static void calls_out_of_order_are_refused(void **unused)
{
    smesh_checkpoint *checkpoint = open_checkpoint();

    (void)unused;
    assert_fails(smesh_checkpoint_keep(checkpoint, 0), EINVAL, "from 1 to");
    assert_fails(smesh_checkpoint_save(checkpoint, 0), EINVAL, "boundary 0");
    assert_fails(smesh_checkpoint_save(checkpoint, STEPS + 1), EINVAL, "'history'");
    assert_int_equal(save_step(checkpoint, 5), 0);
    assert_fails(save_step(checkpoint, 5), EINVAL, "must rise");
    assert_fails(smesh_checkpoint_restore(checkpoint), EINVAL, "restored once");
    assert_fails(smesh_checkpoint_add(checkpoint, "more", &errno, 1, 0, NULL), EINVAL, "too late");
    assert_fails(smesh_checkpoint_save(NULL, 1), EINVAL, "not open");
    assert_int_equal(smesh_checkpoint_close(checkpoint), 0);
    resume_and_save(5, 5);
}

static void states_share_memory_only_if_identical(void **unused)
{
    smesh_checkpoint *checkpoint = open_checkpoint();

    (void)unused;
    assert_fails(smesh_checkpoint_add(checkpoint, "half", live.weights, 20, 0, NULL), EINVAL,
                 "'weights' and 'half' overlap");
    assert_fails(smesh_checkpoint_add(checkpoint, "both", &live, sizeof(live), 0, NULL), EINVAL,
                 "and 'both' overlap");
    assert_fails(smesh_checkpoint_add(checkpoint, "ints", live.weights, 40, 0, "int"), EINVAL,
                 "overlap");
    assert_fails(smesh_checkpoint_add(checkpoint, "null", NULL, 1, 0, NULL), EINVAL,
                 "'null' is at NULL");
    assert_fails(smesh_checkpoint_add(checkpoint, "vast", &live, SIZE_MAX, 0, NULL), EINVAL,
                 "'vast' overflows");
    assert_int_equal(smesh_checkpoint_add(checkpoint, "tied", live.weights, 40, 0, NULL), 0);
    assert_int_equal(smesh_checkpoint_add(checkpoint, "empty", NULL, 0, 0, NULL), 0);
    assert_int_equal(save_step(checkpoint, 1), 0);
    assert_int_equal(smesh_checkpoint_close(checkpoint), 0);
}

static smesh_checkpoint *start_in_arena(char arena[16])
{
    smesh_checkpoint *checkpoint = smesh_checkpoint_open("ckpt", NULL);

    assert_int_equal(smesh_checkpoint_buffer(checkpoint, "arena", arena, 12), 0);
    assert_int_equal(smesh_checkpoint_add(checkpoint, "a", arena + 1, 2, 0, NULL), 0);
    assert_int_equal(smesh_checkpoint_add(checkpoint, "b", arena + 8, 3, 0, NULL), 0);
    assert_fails(smesh_checkpoint_add(checkpoint, "c", arena + 11, 2, 0, NULL), EINVAL,
                 "'c' reaches past its buffer 'arena'");
    return checkpoint;
}

static void states_move_with_their_buffer_and_are_checked_against_it(void **unused)
{
    char first[16] = "...............";
    char second[16] = "0123456789abcde";
    smesh_checkpoint *checkpoint = start_in_arena(first);

    (void)unused;
    assert_fails(smesh_checkpoint_move(checkpoint, "a", second, 2), EINVAL, "no buffer 'a'");
    assert_int_equal(smesh_checkpoint_move(checkpoint, "arena", second, 10), 0);
    assert_fails(smesh_checkpoint_save(checkpoint, 1), EINVAL, "past buffer 'arena'");
    assert_int_equal(smesh_checkpoint_move(checkpoint, "arena", second, 11), 0);
    assert_int_equal(smesh_checkpoint_save(checkpoint, 1), 0);
    assert_int_equal(smesh_checkpoint_close(checkpoint), 0);

    checkpoint = start_in_arena(first);
    assert_int_equal(smesh_checkpoint_restore(checkpoint), 1);
    assert_string_equal(first, ".12.....89a....");
    smesh_checkpoint_abandon(checkpoint);
}

static void a_failed_write_is_reported_once_and_its_growth_is_saved_later(void **unused)
{
    smesh_checkpoint *checkpoint = open_checkpoint();
    struct rlimit usual;

    (void)unused;
    assert_int_equal(save_step(checkpoint, 1) | smesh_checkpoint_commit(checkpoint), 0);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, usual.rlim_max});

    int first = save_step(checkpoint, 2);
    int second = save_step(checkpoint, 3);

    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(first, 0);
    assert_fails(second, EFBIG, "boundary 2 was not saved");
    assert_fails(smesh_checkpoint_commit(checkpoint), EIO, "boundary 2 of ckpt is not committed");
    assert_int_equal(save_step(checkpoint, 4), 0);
    assert_int_equal(smesh_checkpoint_close(checkpoint), 0);
    assert_int_equal(file_size("ckpt/boundary-2.1"), -1);
    resume_and_save(4, 4);
}

static void the_sample_of_format_1_restores(void **unused)
{
    (void)unused;
    shell("cp -R \"$TESTS_DIR/samples/checkpoint-1\" ckpt && chmod -R u+w ckpt");
    resume_and_save(5, 6);
    shell("rm -r ckpt/growth.*");
    resume_and_save(6, 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_process_is_a_mesh_of_one),
        IN_SCRATCH(each_run_resumes_from_the_last_and_keeps_two_boundaries),
        IN_SCRATCH(a_row_that_is_written_after_its_save_is_refused),
        IN_SCRATCH(another_label_or_layout_is_refused_and_changes_nothing),
        IN_SCRATCH(a_boundary_is_not_taken_for_an_empty_folder),
        IN_SCRATCH(calls_out_of_order_are_refused),
        IN_SCRATCH(states_share_memory_only_if_identical),
        IN_SCRATCH(states_move_with_their_buffer_and_are_checked_against_it),
        IN_SCRATCH(a_failed_write_is_reported_once_and_its_growth_is_saved_later),
        IN_SCRATCH(the_sample_of_format_1_restores),
    };

    unsetenv("NOTIFY_SOCKET");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
