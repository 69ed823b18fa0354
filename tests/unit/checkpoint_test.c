/* SPDX-License-Identifier: GPL-2.0-or-later */
#undef _FORTIFY_SOURCE /* which would define open itself */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common/checkpoint/checksum.h"
#include "contrib/libsmesh/smesh.h"

#define STEPS 12
#define STRIDE 16

#define assert_fails(call, number, words)                                                          \
    do {                                                                                           \
        assert_int_equal(call, -1);                                                                \
        assert_int_equal(errno, number);                                                           \
        if (!strstr(smesh_error(), words))                                                         \
            fail_msg("'%s' is not in: %s", words, smesh_error());                                  \
    } while (0)

static struct program {
    char weights[40];
    char history[STEPS * STRIDE];
} now;

/* The file system as the library sees it. These stand in for libc's calls. */
static struct mock {
    const char *failing; /* opening a path with this in it fails with EIO */
    int failures;        /* that often */
    bool no_links;
    bool read_only;
    int pauses;
    void (*in_pause)(void);
    void (*before_link)(void);
} mock;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int open(const char *path, int flags, ...)
{
    if (mock.failing && strstr(path, mock.failing) && mock.failures-- > 0) {
        errno = EIO;
        return -1;
    }
    if (mock.read_only && (flags & O_ACCMODE) != O_RDONLY) {
        errno = EROFS;
        return -1;
    }
    return openat(AT_FDCWD, path, flags, 0600);
}

int link(const char *from, const char *to)
{
    if (mock.before_link)
        mock.before_link();
    errno = EPERM;
    return mock.no_links ? -1 : linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

int nanosleep(const struct timespec *pause, struct timespec *left)
{
    (void)pause;
    (void)left;
    mock.pauses++;
    if (mock.in_pause)
        mock.in_pause();
    return 0;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void shell(const char *command)
{
    assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c) */
}

static struct program program_at(int64_t step)
{
    struct program program = {0};

    memset(program.weights, (int)step, sizeof(program.weights));
    for (int64_t i = 0; i < step * STRIDE; i++)
        program.history[i] = (char)(1 + i);
    return program;
}

static void assert_is_at(int64_t step)
{
    struct program expected = program_at(step);

    assert_memory_equal(&now, &expected, sizeof(now));
}

static smesh_checkpoint *start(void)
{
    smesh_checkpoint *checkpoint = smesh_checkpoint_open("ckpt", "lr=1");

    now = program_at(0);
    assert_non_null(checkpoint);
    assert_int_equal(
        smesh_checkpoint_add(checkpoint, "weights", now.weights, sizeof(now.weights), 0, NULL), 0);
    assert_int_equal(
        smesh_checkpoint_add(checkpoint, "history", now.history, sizeof(now.history), STRIDE, NULL),
        0);
    return checkpoint;
}

static int save(smesh_checkpoint *checkpoint, int64_t step)
{
    now = program_at(step);

    int result = smesh_checkpoint_save(checkpoint, step);

    now = program_at(0);
    return result;
}

static void run(int64_t expected, int64_t last)
{
    smesh_checkpoint *checkpoint = start();

    assert_int_equal(smesh_checkpoint_restore(checkpoint), expected);
    assert_is_at(expected);
    for (int64_t step = expected + 1; step <= last; step++)
        assert_int_equal(save(checkpoint, step), 0);
    assert_int_equal(smesh_checkpoint_close(checkpoint), 0);
}

static off_t size_of(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_size : -1;
}

static void flip(const char *path, off_t offset)
{
    int fd = open(path, O_RDWR);
    char byte = 0;

    assert_int_equal(pread(fd, &byte, 1, offset), 1);
    byte ^= 0x10;
    assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
    close(fd);
}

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

static void runs_go_on_from_each_other_and_keep_two_boundaries(void **unused)
{
    (void)unused;
    run(0, 3);
    run(3, 3);
    run(3, 7);
    run(7, 8);
    assert_int_equal(size_of("ckpt/boundary-6.2"), -1);
    assert_true(size_of("ckpt/boundary-7.2") > 0);
    assert_int_equal(size_of("ckpt/growth.2/rank-0-of-1"), 4 * (8 + STRIDE));
    run(8, 8);
}

static void any_changed_byte_stops_the_restore_before_memory_is_touched(void **unused)
{
    const char *const files[] = {"ckpt/boundary-2.1/rank-0-of-1", "ckpt/growth.1/rank-0-of-1"};

    (void)unused;
    run(0, 2);
    assert_int_equal(rename("ckpt/boundary-1.1", "elsewhere"), 0);
    shell("rm -r ckpt/growth-copy.1");

    smesh_checkpoint *checkpoint = start();

    for (int i = 0; i < 2; i++) {
        for (off_t offset = 0; offset < size_of(files[i]); offset++) {
            flip(files[i], offset);
            assert_fails(smesh_checkpoint_restore(checkpoint), EBADMSG, files[i] + strlen("ckpt/"));
            assert_is_at(0);
            flip(files[i], offset);
        }
    }
    assert_int_equal(smesh_checkpoint_restore(checkpoint), 2);
    smesh_checkpoint_abandon(checkpoint);
}

static void a_damaged_boundary_is_passed_over_and_set_aside(void **unused)
{
    (void)unused;
    run(0, 4);
    shell("truncate -s -9 ckpt/growth*.1/rank-0-of-1 && cp -R ckpt before");
    run(3, 3);
    assert_int_equal(mock.pauses, 0);
    shell("diff -r before ckpt");
    run(3, 4);
    assert_int_equal(unlink("ckpt/boundary-4.2/rank-0-of-1"), 0);
    assert_int_equal(mkfifo("ckpt/boundary-4.2/rank-0-of-1", 0600), 0);
    run(3, 5);
    flip("ckpt/deed.3", 30);
    run(5, 9);
    shell("diff -r before/boundary-4.1 ckpt/aside-4.1 && test -d ckpt/aside-4.2");
}

static void an_io_error_is_tried_again_and_never_taken_for_damage(void **unused)
{
    (void)unused;
    run(0, 5);
    shell("cp -R ckpt before");
    mock = (struct mock){.failing = "boundary-5.1/rank", .failures = 3};
    run(5, 5);
    assert_int_equal(mock.pauses, 3);
    mock.failures = INT_MAX;

    smesh_checkpoint *checkpoint = start();

    assert_fails(smesh_checkpoint_restore(checkpoint), EIO, "move boundary-5.1 out of the folder");
    assert_is_at(0);
    assert_fails(smesh_checkpoint_save(checkpoint, 1), EINVAL, "holds boundary 5 already");
    assert_int_equal(smesh_checkpoint_close(checkpoint), 0);
    shell("diff -r before ckpt && mv ckpt/boundary-5.1 .");
    run(4, 4);
}

static void bring_part_back(void)
{
    if (mock.pauses == 4)
        shell("mv rank-0-of-1 ckpt/boundary-5.1");
}

static void a_missing_part_is_waited_for_and_its_boundary_outlives_the_run(void **unused)
{
    (void)unused;
    run(0, 5);
    shell("mv ckpt/boundary-5.1/rank-0-of-1 .");
    mock.in_pause = bring_part_back;
    run(5, 5);
    shell("mv ckpt/boundary-5.1/rank-0-of-1 .");
    run(4, 9);
    /* As the manual says to. */
    shell("mv rank-0-of-1 ckpt/aside-5.1 && mv ckpt old && mkdir ckpt && cp -R old/growth* ckpt && "
          "cp -R old/aside-5.1 ckpt/boundary-5.1");
    run(5, 6);
}

static void the_boundary_that_a_restore_falls_back_to_is_tried_again_too(void **unused)
{
    (void)unused;
    run(0, 5);
    assert_int_equal(unlink("ckpt/boundary-5.1/rank-0-of-1"), 0);
    mock = (struct mock){.failing = "boundary-4.1/rank", .failures = 1};
    run(4, 4);
}

static void growth_outlives_a_boundary_that_is_moved_away_after_its_restore(void **unused)
{
    (void)unused;
    run(0, 4);
    run(4, 6);

    smesh_checkpoint *checkpoint = start();

    assert_int_equal(smesh_checkpoint_restore(checkpoint), 6);
    shell("mkdir archive && mv ckpt/boundary-* archive");
    assert_int_equal(save(checkpoint, 7) | smesh_checkpoint_close(checkpoint), 0);
    run(7, 7);
}

static void either_copy_of_the_growth_is_enough_and_a_save_mends_the_other(void **unused)
{
    (void)unused;
    run(0, 4);
    run(4, 6);
    flip("ckpt/growth.1/rank-0-of-1", 9);
    shell("rm -r ckpt/growth-copy.2");
    run(6, 7);
    shell("diff -r ckpt/growth.1 ckpt/growth-copy.1 && diff -r ckpt/growth.2 ckpt/growth-copy.2");
    shell("rm -r ckpt/growth.*");
    run(7, 7);
    mock = (struct mock){.failing = "growth-copy.1", .failures = INT_MAX};

    smesh_checkpoint *checkpoint = start();

    assert_fails(smesh_checkpoint_restore(checkpoint), EIO, "growth-copy.1");
    smesh_checkpoint_abandon(checkpoint);
}

static void a_row_that_is_written_after_its_save_is_refused(void **unused)
{
    smesh_checkpoint *checkpoint = start();

    (void)unused;
    assert_int_equal(smesh_checkpoint_save(checkpoint, 1), 0);
    assert_fails(save(checkpoint, 2), EINVAL, "bytes of 'history' have changed");
    smesh_checkpoint_abandon(checkpoint);
}

static void a_restore_needs_no_write_access_and_a_save_no_hard_links(void **unused)
{
    (void)unused;
    mock.no_links = true;
    run(0, 3);
    run(3, 5);
    mock.read_only = true;

    smesh_checkpoint *checkpoint = start();

    assert_int_equal(smesh_checkpoint_restore(checkpoint), 5);
    assert_is_at(5);
    assert_fails(save(checkpoint, 6), EROFS, "cannot write in ckpt");
    assert_int_equal(smesh_checkpoint_close(checkpoint), 0);
}

static void a_later_format_is_refused_and_not_taken_for_damage(void **unused)
{
    char bytes[512];
    uint64_t size = 0;

    (void)unused;
    run(0, 2);

    int fd = open("ckpt/boundary-2.1/rank-0-of-1", O_RDWR);

    assert_true(read(fd, bytes, sizeof(bytes)) > 24);
    bytes[8] = 2;
    memcpy(&size, bytes + 16, 8);
    size = le64toh(size);
    memcpy(bytes + size - 8, &(uint64_t){htole64(XXH3_64bits(bytes, size - 8))}, 8);
    assert_int_equal(pwrite(fd, bytes, size, 0), size);
    close(fd);

    smesh_checkpoint *checkpoint = start();

    assert_fails(smesh_checkpoint_restore(checkpoint), ENOTSUP, "format 2");
    smesh_checkpoint_abandon(checkpoint);
}

static void assert_misfit(const char *label, size_t weights, size_t history, const char *words)
{
    smesh_checkpoint *checkpoint = smesh_checkpoint_open("ckpt", label);

    now = program_at(0);
    smesh_checkpoint_add(checkpoint, "weights", now.weights, weights, 0, NULL);
    smesh_checkpoint_add(checkpoint, "history", now.history, history, STRIDE, NULL);
    assert_fails(smesh_checkpoint_restore(checkpoint), EINVAL, words);
    assert_is_at(0);
    assert_fails(smesh_checkpoint_save(checkpoint, 1), EINVAL, "holds boundary 3 already");
    assert_int_equal(smesh_checkpoint_close(checkpoint), 0);
}

static void another_program_is_refused_and_harms_nothing(void **unused)
{
    (void)unused;
    run(0, 3);
    assert_misfit("lr=2", 40, sizeof(now.history), "label was 'lr=1', and is 'lr=2'");
    assert_misfit("lr=1", 32, sizeof(now.history), "'weights' was saved with 40 bytes, and has 32");
    assert_misfit("lr=1", 40, 2 * (size_t)STRIDE, "past the end of state 'history'");
    run(3, 3);
}

static void a_boundary_is_not_taken_for_an_empty_folder(void **unused)
{
    (void)unused;
    run(0, 3);
    assert_fails(smesh_checkpoint_open("ckpt/boundary-3.1", NULL) ? 0 : -1, EINVAL,
                 "is one boundary of a checkpoint");
}

static void calls_out_of_order_are_refused(void **unused)
{
    smesh_checkpoint *checkpoint = start();

    (void)unused;
    assert_fails(smesh_checkpoint_keep(checkpoint, 0), EINVAL, "from 1 to");
    assert_fails(smesh_checkpoint_save(checkpoint, 0), EINVAL, "boundary 0");
    assert_fails(smesh_checkpoint_save(checkpoint, STEPS + 1), EINVAL, "'history'");
    assert_int_equal(save(checkpoint, 5), 0);
    assert_fails(save(checkpoint, 5), EINVAL, "must rise");
    assert_fails(smesh_checkpoint_restore(checkpoint), EINVAL, "restored once");
    assert_fails(smesh_checkpoint_add(checkpoint, "more", &errno, 1, 0, NULL), EINVAL, "too late");
    assert_fails(smesh_checkpoint_save(NULL, 1), EINVAL, "not open");
    assert_int_equal(smesh_checkpoint_close(checkpoint), 0);
    run(5, 5);
}

static void states_share_memory_only_if_identical(void **unused)
{
    smesh_checkpoint *checkpoint = start();

    (void)unused;
    assert_fails(smesh_checkpoint_add(checkpoint, "half", now.weights, 20, 0, NULL), EINVAL,
                 "'weights' and 'half' overlap");
    assert_fails(smesh_checkpoint_add(checkpoint, "both", &now, sizeof(now), 0, NULL), EINVAL,
                 "and 'both' overlap");
    assert_fails(smesh_checkpoint_add(checkpoint, "ints", now.weights, 40, 0, "int"), EINVAL,
                 "overlap");
    assert_fails(smesh_checkpoint_add(checkpoint, "null", NULL, 1, 0, NULL), EINVAL,
                 "'null' is at NULL");
    assert_fails(smesh_checkpoint_add(checkpoint, "vast", &now, SIZE_MAX, 0, NULL), EINVAL,
                 "'vast' overflows");
    assert_int_equal(smesh_checkpoint_add(checkpoint, "tied", now.weights, 40, 0, NULL), 0);
    assert_int_equal(smesh_checkpoint_add(checkpoint, "empty", NULL, 0, 0, NULL), 0);
    assert_int_equal(save(checkpoint, 1), 0);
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
    smesh_checkpoint *checkpoint = start();
    struct rlimit usual;

    (void)unused;
    assert_int_equal(save(checkpoint, 1) | smesh_checkpoint_commit(checkpoint), 0);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, usual.rlim_max});

    int first = save(checkpoint, 2);
    int second = save(checkpoint, 3);

    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(first, 0);
    assert_fails(second, EFBIG, "boundary 2 was not saved");
    assert_fails(smesh_checkpoint_commit(checkpoint), EIO, "boundary 2 of ckpt is not committed");
    assert_int_equal(save(checkpoint, 4), 0);
    assert_int_equal(smesh_checkpoint_close(checkpoint), 0);
    assert_int_equal(size_of("ckpt/boundary-2.1"), -1);
    run(4, 4);
}

static void a_folder_has_one_holder_and_a_forked_worker_is_not_it(void **unused)
{
    smesh_checkpoint *checkpoint = start();
    int leash[2];
    char refused = 0;

    (void)unused;
    assert_int_equal(save(checkpoint, 1) | smesh_checkpoint_commit(checkpoint), 0);

    smesh_checkpoint *second = start();

    assert_int_equal(smesh_checkpoint_restore(second), 1);
    assert_fails(save(second, 2), EBUSY, "is in use by process");
    assert_int_equal(pipe(leash), 0);

    pid_t worker = fork();

    if (worker == 0) {
        refused = (char)(smesh_checkpoint_save(checkpoint, 2) < 0);
        (void)!write(leash[1], &refused, 1);
        pause();
    }
    assert_int_equal(read(leash[0], &refused, 1), 1);
    smesh_checkpoint_abandon(checkpoint);

    int saved = save(second, 2);

    kill(worker, SIGKILL);
    waitpid(worker, NULL, 0);
    assert_true(refused);
    assert_int_equal(saved, 0);
    assert_int_equal(smesh_checkpoint_close(second), 0);
}

static smesh_checkpoint *old_holder;

/* It has committed boundary 2, and no lock shows that it lives. */
static void start_old_holder(void)
{
    old_holder = start();
    assert_int_equal(save(old_holder, 2) | smesh_checkpoint_commit(old_holder), 0);
    shell("cp ckpt/deed.1 unlocked && mv unlocked ckpt/deed.1");
}

static void old_holder_saves_on(void)
{
    mock.before_link = mock.in_pause = NULL;
    for (int64_t step = 3; step <= 5; step++)
        assert_int_equal(save(old_holder, step) | smesh_checkpoint_commit(old_holder), 0);
}

static void without_locks_a_restore_leaves_the_folder_to_its_holder(void **unused)
{
    (void)unused;
    start_old_holder();
    run(2, 2);

    smesh_checkpoint *second = start();

    assert_int_equal(smesh_checkpoint_restore(second), 2);
    old_holder_saves_on();
    assert_fails(save(second, 3), EBUSY, "has gained boundary 5 from process");
    assert_int_equal(smesh_checkpoint_close(second) | smesh_checkpoint_close(old_holder), 0);
    run(5, 5);
}

static void a_restore_turns_to_a_newer_boundary_if_its_own_is_pruned(void **unused)
{
    (void)unused;
    start_old_holder();
    mock = (struct mock){.failing = "2.1/rank", .failures = 1, .in_pause = old_holder_saves_on};
    run(5, 5);
    assert_int_equal(smesh_checkpoint_close(old_holder), 0);
}

static void without_locks_a_takeover_loses_nothing_that_either_side_committed(void **unused)
{
    (void)unused;
    start_old_holder();

    smesh_checkpoint *second = start();

    assert_int_equal(smesh_checkpoint_restore(second), 2);
    mock.before_link = old_holder_saves_on;
    assert_int_equal(save(second, 3), 0);
    assert_int_equal(save(old_holder, 6), 0);
    assert_fails(smesh_checkpoint_close(old_holder), ESTALE, "has taken it over");
    assert_int_equal(smesh_checkpoint_close(second), 0);
    shell("test -s ckpt/boundary-2.1/rank-0-of-1 -a -s ckpt/aside-5.1/rank-0-of-1");
    run(3, 3);
}

static void what_an_earlier_epoch_finishes_late_does_not_count_but_is_kept(void **unused)
{
    (void)unused;
    run(0, 5);
    assert_int_equal(rename("ckpt/boundary-5.1", "late"), 0);
    run(4, 6);
    shell("rm -r ckpt/boundary-[56].2 && mv late ckpt/boundary-5.1 && mkdir ckpt/boundary-6.1");

    smesh_checkpoint *checkpoint = start();

    assert_int_equal(smesh_checkpoint_restore(checkpoint), 0);
    assert_int_equal(save(checkpoint, 1) | smesh_checkpoint_close(checkpoint), 0);
    shell("test -s ckpt/aside-5.1/rank-0-of-1 -a -d ckpt/growth.1 -a ! -e ckpt/growth.2 "
          "-a ! -e ckpt/boundary-6.1");
}

static void a_folder_with_no_epoch_left_is_refused(void **unused)
{
    (void)unused;
    assert_int_equal(mkdir("ckpt", 0700) | mkdir("ckpt/growth.9223372036854775805", 0700), 0);

    smesh_checkpoint *checkpoint = start();

    assert_fails(save(checkpoint, 1), EINVAL, "highest epoch");
    smesh_checkpoint_abandon(checkpoint);
}

static void pruning_removes_only_what_we_wrote(void **unused)
{
    (void)unused;
    run(0, 1);
    shell("mkdir ckpt/boundary-7.1 best && cp ckpt/boundary-1.1/* best && cd ckpt && "
          "ln -s ../best boundary-9.1 && touch notes boundary-01.1 deed.1.bak growth.x "
          "boundary-8.1 boundary-7.1/mesh.vtk boundary-1.1/rank-0.log boundary-1.1/rank-0-of-1.bak "
          "&& rm ../best/committed && mv ../best/rank-0-of-1 ../best/rank-0-of-2");
    run(1, 6);
    shell("cd ckpt && ls >/dev/null notes boundary-01.1 deed.1.bak growth.x boundary-8.1 "
          "boundary-7.1/mesh.vtk boundary-9.1/rank-0-of-2 && "
          "test \"$(echo trash-1.1/*)\" = 'trash-1.1/rank-0-of-1.bak trash-1.1/rank-0.log'");
}

static void the_sample_of_format_1_restores(void **unused)
{
    (void)unused;
    shell("cp -R \"$TESTS_DIR/samples/checkpoint-1\" ckpt && chmod -R u+w ckpt");
    run(5, 6);
    shell("rm -r ckpt/growth.*");
    run(6, 6);
}

static int enter_scratch(void **scratch)
{
    mock = (struct mock){0};
    *scratch = strdup("/tmp/checkpoint_test.XXXXXX");
    return *scratch && mkdtemp(*scratch) ? chdir(*scratch) : -1;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

static int remove_scratch(void **scratch)
{
    int result = nftw(*scratch, remove_one, 8, FTW_DEPTH | FTW_PHYS);

    free(*scratch);
    return result;
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, enter_scratch, remove_scratch)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_process_is_a_mesh_of_one),
        IN_SCRATCH(runs_go_on_from_each_other_and_keep_two_boundaries),
        IN_SCRATCH(any_changed_byte_stops_the_restore_before_memory_is_touched),
        IN_SCRATCH(a_damaged_boundary_is_passed_over_and_set_aside),
        IN_SCRATCH(an_io_error_is_tried_again_and_never_taken_for_damage),
        IN_SCRATCH(a_missing_part_is_waited_for_and_its_boundary_outlives_the_run),
        IN_SCRATCH(the_boundary_that_a_restore_falls_back_to_is_tried_again_too),
        IN_SCRATCH(growth_outlives_a_boundary_that_is_moved_away_after_its_restore),
        IN_SCRATCH(either_copy_of_the_growth_is_enough_and_a_save_mends_the_other),
        IN_SCRATCH(a_row_that_is_written_after_its_save_is_refused),
        IN_SCRATCH(a_restore_needs_no_write_access_and_a_save_no_hard_links),
        IN_SCRATCH(a_later_format_is_refused_and_not_taken_for_damage),
        IN_SCRATCH(another_program_is_refused_and_harms_nothing),
        IN_SCRATCH(a_boundary_is_not_taken_for_an_empty_folder),
        IN_SCRATCH(calls_out_of_order_are_refused),
        IN_SCRATCH(states_share_memory_only_if_identical),
        IN_SCRATCH(states_move_with_their_buffer_and_are_checked_against_it),
        IN_SCRATCH(a_failed_write_is_reported_once_and_its_growth_is_saved_later),
        IN_SCRATCH(a_folder_has_one_holder_and_a_forked_worker_is_not_it),
        IN_SCRATCH(without_locks_a_restore_leaves_the_folder_to_its_holder),
        IN_SCRATCH(a_restore_turns_to_a_newer_boundary_if_its_own_is_pruned),
        IN_SCRATCH(without_locks_a_takeover_loses_nothing_that_either_side_committed),
        IN_SCRATCH(what_an_earlier_epoch_finishes_late_does_not_count_but_is_kept),
        IN_SCRATCH(a_folder_with_no_epoch_left_is_refused),
        IN_SCRATCH(pruning_removes_only_what_we_wrote),
        IN_SCRATCH(the_sample_of_format_1_restores),
    };

    unsetenv("NOTIFY_SOCKET");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
