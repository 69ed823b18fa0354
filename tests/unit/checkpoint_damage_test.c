/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Restoring from a folder with corrupt, missing or unreadable files. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/checkpoint/checksum.h"
#include "tests/unit/checkpoint_fixture.h"

static void any_changed_byte_stops_the_restore_before_memory_is_touched(void **unused)
{
    const char *const files[] = {"ckpt/boundary-2.1/rank-0-of-1", "ckpt/growth.1/rank-0-of-1"};

    (void)unused;
    resume_and_save(0, 2);
    assert_int_equal(rename("ckpt/boundary-1.1", "elsewhere"), 0);
    shell("rm -r ckpt/growth-copy.1");

    smesh_checkpoint *checkpoint = open_checkpoint();

    for (int i = 0; i < 2; i++) {
        for (off_t offset = 0; offset < file_size(files[i]); offset++) {
            flip_bit(files[i], offset);
            assert_fails(smesh_checkpoint_restore(checkpoint), EBADMSG, files[i] + strlen("ckpt/"));
            assert_is_at(0);
            flip_bit(files[i], offset);
        }
    }
    assert_int_equal(smesh_checkpoint_restore(checkpoint), 2);
    smesh_checkpoint_abandon(checkpoint);
}

static void a_damaged_boundary_is_skipped_and_set_aside(void **unused)
{
    (void)unused;
    resume_and_save(0, 4);
    shell("truncate -s -9 ckpt/growth*.1/rank-0-of-1 && cp -R ckpt before");
    resume_and_save(3, 3);
    assert_int_equal(mock.pauses, 0);
    shell("diff -r before ckpt");
    resume_and_save(3, 4);
    assert_int_equal(unlink("ckpt/boundary-4.2/rank-0-of-1"), 0);
    assert_int_equal(mkfifo("ckpt/boundary-4.2/rank-0-of-1", 0600), 0);
    resume_and_save(3, 5);
    flip_bit("ckpt/deed.3", 30);
    resume_and_save(5, 9);
    shell("diff -r before/boundary-4.1 ckpt/aside-4.1 && test -d ckpt/aside-4.2");
}

static void an_io_error_is_retried_and_never_counts_as_damage(void **unused)
{
    (void)unused;
    resume_and_save(0, 5);
    shell("cp -R ckpt before");
    mock = (struct mock){.failing = "boundary-5.1/rank", .failures = 3};
    resume_and_save(5, 5);
    assert_int_equal(mock.pauses, 3);
    mock.failures = INT_MAX;

    smesh_checkpoint *checkpoint = open_checkpoint();

    assert_fails(smesh_checkpoint_restore(checkpoint), EIO, "move boundary-5.1 out of the folder");
    assert_is_at(0);
    assert_fails(smesh_checkpoint_save(checkpoint, 1), EINVAL, "holds boundary 5 already");
    assert_int_equal(smesh_checkpoint_close(checkpoint), 0);
    shell("diff -r before ckpt && mv ckpt/boundary-5.1 .");
    resume_and_save(4, 4);
}

static void bring_part_back(void)
{
    if (mock.pauses == 4)
        shell("mv rank-0-of-1 ckpt/boundary-5.1");
}

static void a_missing_part_is_waited_for_and_its_boundary_outlives_the_run(void **unused)
{
    (void)unused;
    resume_and_save(0, 5);
    shell("mv ckpt/boundary-5.1/rank-0-of-1 .");
    mock.in_pause = bring_part_back;
    resume_and_save(5, 5);
    shell("mv ckpt/boundary-5.1/rank-0-of-1 .");
    resume_and_save(4, 9);
    /* The manual's steps for recovering a boundary that was set aside. */
    shell("mv rank-0-of-1 ckpt/aside-5.1 && mv ckpt old && mkdir ckpt && cp -R old/growth* ckpt && "
          "cp -R old/aside-5.1 ckpt/boundary-5.1");
    resume_and_save(5, 6);
}

static void the_boundary_that_a_restore_falls_back_to_is_retried_too(void **unused)
{
    (void)unused;
    resume_and_save(0, 5);
    assert_int_equal(unlink("ckpt/boundary-5.1/rank-0-of-1"), 0);
    mock = (struct mock){.failing = "boundary-4.1/rank", .failures = 1};
    resume_and_save(4, 4);
}

static void growth_outlives_a_boundary_that_is_moved_away_after_its_restore(void **unused)
{
    (void)unused;
    resume_and_save(0, 4);
    resume_and_save(4, 6);

    smesh_checkpoint *checkpoint = open_checkpoint();

    assert_int_equal(smesh_checkpoint_restore(checkpoint), 6);
    shell("mkdir archive && mv ckpt/boundary-* archive");
    assert_int_equal(save_step(checkpoint, 7) | smesh_checkpoint_close(checkpoint), 0);
    resume_and_save(7, 7);
}

static void either_copy_of_the_growth_is_enough_and_a_save_repairs_the_other(void **unused)
{
    (void)unused;
    resume_and_save(0, 4);
    resume_and_save(4, 6);
    flip_bit("ckpt/growth.1/rank-0-of-1", 9);
    shell("rm -r ckpt/growth-copy.2");
    resume_and_save(6, 7);
    shell("diff -r ckpt/growth.1 ckpt/growth-copy.1 && diff -r ckpt/growth.2 ckpt/growth-copy.2");
    shell("rm -r ckpt/growth.*");
    resume_and_save(7, 7);
    mock = (struct mock){.failing = "growth-copy.1", .failures = INT_MAX};

    smesh_checkpoint *checkpoint = open_checkpoint();

    assert_fails(smesh_checkpoint_restore(checkpoint), EIO, "growth-copy.1");
    smesh_checkpoint_abandon(checkpoint);
}

static void a_later_format_is_refused_and_not_taken_for_damage(void **unused)
{
    char bytes[512];
    uint64_t size = 0;

    (void)unused;
    resume_and_save(0, 2);

    int fd = open("ckpt/boundary-2.1/rank-0-of-1", O_RDWR);

    assert_true(read(fd, bytes, sizeof(bytes)) > 24);
    bytes[8] = 2;
    memcpy(&size, bytes + 16, 8);
    size = le64toh(size);
    memcpy(bytes + size - 8, &(uint64_t){htole64(XXH3_64bits(bytes, size - 8))}, 8);
    assert_int_equal(pwrite(fd, bytes, size, 0), size);
    close(fd);

    smesh_checkpoint *checkpoint = open_checkpoint();

    assert_fails(smesh_checkpoint_restore(checkpoint), ENOTSUP, "format 2");
    smesh_checkpoint_abandon(checkpoint);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(any_changed_byte_stops_the_restore_before_memory_is_touched),
        IN_SCRATCH(a_damaged_boundary_is_skipped_and_set_aside),
        IN_SCRATCH(an_io_error_is_retried_and_never_counts_as_damage),
        IN_SCRATCH(a_missing_part_is_waited_for_and_its_boundary_outlives_the_run),
        IN_SCRATCH(the_boundary_that_a_restore_falls_back_to_is_retried_too),
        IN_SCRATCH(growth_outlives_a_boundary_that_is_moved_away_after_its_restore),
        IN_SCRATCH(either_copy_of_the_growth_is_enough_and_a_save_repairs_the_other),
        IN_SCRATCH(a_later_format_is_refused_and_not_taken_for_damage),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
