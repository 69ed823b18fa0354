/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which process may write to a checkpoint folder: locks, takeovers and pruning. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/checkpoint_fixture.h"

static void a_restore_needs_no_write_access_and_a_save_no_hard_links(void **unused)
{
    (void)unused;
    mock.no_links = true;
    resume_and_save(0, 3);
    resume_and_save(3, 5);
    mock.read_only = true;

    smesh_checkpoint *checkpoint = open_checkpoint();

    assert_int_equal(smesh_checkpoint_restore(checkpoint), 5);
    assert_is_at(5);
    assert_fails(save_step(checkpoint, 6), EROFS, "cannot write in ckpt");
    assert_int_equal(smesh_checkpoint_close(checkpoint), 0);
}

static void a_folder_has_one_owner_and_a_forked_child_does_not_hold_its_lock(void **unused)
{
    smesh_checkpoint *checkpoint = open_checkpoint();
    int from_child[2];
    char refused = 0;

    (void)unused;
    assert_int_equal(save_step(checkpoint, 1) | smesh_checkpoint_commit(checkpoint), 0);

    smesh_checkpoint *second = open_checkpoint();

    assert_int_equal(smesh_checkpoint_restore(second), 1);
    assert_fails(save_step(second, 2), EBUSY, "is in use by process");
    assert_int_equal(pipe(from_child), 0);

    pid_t child = fork();

    if (child == 0) {
        refused = (char)(smesh_checkpoint_save(checkpoint, 2) < 0);
        (void)!write(from_child[1], &refused, 1);
        pause();
    }
    assert_int_equal(read(from_child[0], &refused, 1), 1);
    smesh_checkpoint_abandon(checkpoint);

    int saved = save_step(second, 2);

    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_true(refused);
    assert_int_equal(saved, 0);
    assert_int_equal(smesh_checkpoint_close(second), 0);
}

static smesh_checkpoint *old_owner;

/* An owner that has committed boundary 2, and whose deed is not locked. */
static void start_old_owner(void)
{
    old_owner = open_checkpoint();
    assert_int_equal(save_step(old_owner, 2) | smesh_checkpoint_commit(old_owner), 0);
    shell("cp ckpt/deed.1 unlocked && mv unlocked ckpt/deed.1");
}

static void old_owner_keeps_saving(void)
{
    mock.before_link = mock.in_pause = NULL;
    for (int64_t step = 3; step <= 5; step++)
        assert_int_equal(save_step(old_owner, step) | smesh_checkpoint_commit(old_owner), 0);
}

static void without_locks_a_restore_leaves_the_folder_to_its_owner(void **unused)
{
    (void)unused;
    start_old_owner();
    resume_and_save(2, 2);

    smesh_checkpoint *second = open_checkpoint();

    assert_int_equal(smesh_checkpoint_restore(second), 2);
    old_owner_keeps_saving();
    assert_fails(save_step(second, 3), EBUSY, "has gained boundary 5 from process");
    assert_int_equal(smesh_checkpoint_close(second) | smesh_checkpoint_close(old_owner), 0);
    resume_and_save(5, 5);
}

static void a_restore_switches_to_a_newer_boundary_if_its_own_is_pruned(void **unused)
{
    (void)unused;
    start_old_owner();
    mock = (struct mock){.failing = "2.1/rank", .failures = 1, .in_pause = old_owner_keeps_saving};
    resume_and_save(5, 5);
    assert_int_equal(smesh_checkpoint_close(old_owner), 0);
}

static void without_locks_a_takeover_loses_nothing_that_either_side_committed(void **unused)
{
    (void)unused;
    start_old_owner();

    smesh_checkpoint *second = open_checkpoint();

    assert_int_equal(smesh_checkpoint_restore(second), 2);
    mock.before_link = old_owner_keeps_saving;
    assert_int_equal(save_step(second, 3), 0);
    assert_int_equal(save_step(old_owner, 6), 0);
    assert_fails(smesh_checkpoint_close(old_owner), ESTALE, "has taken it over");
    assert_int_equal(smesh_checkpoint_close(second), 0);
    shell("test -s ckpt/boundary-2.1/rank-0-of-1 -a -s ckpt/aside-5.1/rank-0-of-1");
    resume_and_save(3, 3);
}

static void what_an_earlier_epoch_finishes_late_does_not_count_but_is_kept(void **unused)
{
    (void)unused;
    resume_and_save(0, 5);
    assert_int_equal(rename("ckpt/boundary-5.1", "late"), 0);
    resume_and_save(4, 6);
    shell("rm -r ckpt/boundary-[56].2 && mv late ckpt/boundary-5.1 && mkdir ckpt/boundary-6.1");

    smesh_checkpoint *checkpoint = open_checkpoint();

    assert_int_equal(smesh_checkpoint_restore(checkpoint), 0);
    assert_int_equal(save_step(checkpoint, 1) | smesh_checkpoint_close(checkpoint), 0);
    shell("test -s ckpt/aside-5.1/rank-0-of-1 -a -d ckpt/growth.1 -a ! -e ckpt/growth.2 "
          "-a ! -e ckpt/boundary-6.1");
}

static void a_folder_with_no_epoch_left_is_refused(void **unused)
{
    (void)unused;
    assert_int_equal(mkdir("ckpt", 0700) | mkdir("ckpt/growth.9223372036854775805", 0700), 0);

    smesh_checkpoint *checkpoint = open_checkpoint();

    assert_fails(save_step(checkpoint, 1), EINVAL, "highest epoch");
    smesh_checkpoint_abandon(checkpoint);
}

static void pruning_removes_only_what_we_wrote(void **unused)
{
    (void)unused;
    resume_and_save(0, 1);
    shell("mkdir ckpt/boundary-7.1 best && cp ckpt/boundary-1.1/* best && cd ckpt && "
          "ln -s ../best boundary-9.1 && touch notes boundary-01.1 deed.1.bak growth.x "
          "boundary-8.1 boundary-7.1/mesh.vtk boundary-1.1/rank-0.log boundary-1.1/rank-0-of-1.bak "
          "&& rm ../best/committed && mv ../best/rank-0-of-1 ../best/rank-0-of-2");
    resume_and_save(1, 6);
    shell("cd ckpt && ls >/dev/null notes boundary-01.1 deed.1.bak growth.x boundary-8.1 "
          "boundary-7.1/mesh.vtk boundary-9.1/rank-0-of-2 && "
          "test \"$(echo trash-1.1/*)\" = 'trash-1.1/rank-0-of-1.bak trash-1.1/rank-0.log'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(a_restore_needs_no_write_access_and_a_save_no_hard_links),
        IN_SCRATCH(a_folder_has_one_owner_and_a_forked_child_does_not_hold_its_lock),
        IN_SCRATCH(without_locks_a_restore_leaves_the_folder_to_its_owner),
        IN_SCRATCH(a_restore_switches_to_a_newer_boundary_if_its_own_is_pruned),
        IN_SCRATCH(without_locks_a_takeover_loses_nothing_that_either_side_committed),
        IN_SCRATCH(what_an_earlier_epoch_finishes_late_does_not_count_but_is_kept),
        IN_SCRATCH(a_folder_with_no_epoch_left_is_refused),
        IN_SCRATCH(pruning_removes_only_what_we_wrote),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
