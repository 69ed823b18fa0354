/* SPDX-License-Identifier: GPL-2.0-or-later */

/* saver FOLDER STEPS: restores, checks every byte, and saves each step up to STEPS.
 *
 * The bytes depend on the rank, the step and the run that saved them, so a torn or mixed checkpoint
 * shows. If FOLDER.floor exists it gets each boundary known to be committed, so a lost one shows.
 * Either is exit 99.
 *
 *     SAVER_KILL=N    one rank, at random, is killed within N microseconds of its first save
 *     SAVER_WORDS=N   the size of the whole state
 *     SAVER_HOLD=N    before saving step N, makes the file "holding" and waits for "go"
 *     SAVER_KEEP=N    how many boundaries to keep
 *     SAVER_AGAIN=1   makes a failed save or commit once more, and prints each commit */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <smesh.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    STEPS_MAX = 1 << 20,
    EXIT_WRONG = 99
};

static struct {
    int64_t run;
    int64_t lineage; /* of the runs of all steps so far */
} head;
static int64_t runs[STEPS_MAX];
static int64_t *words;
static size_t word_count;

static int64_t check(int64_t result)
{
    if (result < 0) {
        fprintf(stderr, "saver: %s\n", smesh_error());
        exit(1);
    }
    return result;
}

static void expect(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "saver: the checkpoint is %s\n", what);
        exit(EXIT_WRONG);
    }
}

static long setting(const char *name, long usual)
{
    const char *text = getenv(name);

    return text ? strtol(text, NULL, 10) : usual;
}

static int64_t least(int64_t value)
{
    check(smesh_minimum(&value));
    return value;
}

static int64_t word_at(size_t index, int64_t step)
{
    return head.run ^ (step << 40) ^ ((int64_t)smesh_rank() << 32) ^ (int64_t)index;
}

static int64_t extend(int64_t lineage, int64_t run)
{
    return (lineage * 31 + run) % 1000000007;
}

static void verify(int64_t step)
{
    int64_t lineage = 0;

    expect(least(step) == step && least(head.lineage) == head.lineage, "mixed");
    for (size_t i = 0; step > 0 && i < word_count; i++)
        expect(words[i] == word_at(i, step), "torn");
    for (int64_t i = 0; i < step; i++)
        lineage = extend(lineage, runs[i] - smesh_rank());
    expect(lineage == head.lineage && runs[step] == 0, "torn in its growing state");
}

static void arm_kill(int64_t random)
{
    long within = setting("SAVER_KILL", 0);
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    timer_t timer;

    if (within == 0 || random % smesh_size() != smesh_rank())
        return;

    long delay = 1 + random / smesh_size() % within;

    timer_create(CLOCK_MONOTONIC, &death, &timer);
    timer_settime(timer, 0,
                  &(struct itimerspec){.it_value = {delay / 1000000, delay % 1000000 * 1000}},
                  NULL);
}

static void hold(void)
{
    close(creat("holding", 0666));
    while (access("go", F_OK) < 0)
        usleep(10000);
}

/* A commit fails on all ranks, and they cannot tell which rank's part is missing. */
static void save_and_insist(smesh_checkpoint *checkpoint, int64_t step, int64_t steps)
{
    if (smesh_checkpoint_save(checkpoint, step) < 0)
        check(smesh_checkpoint_save(checkpoint, step));
    if (step % 2 == 0 && step < steps)
        return;
    if (smesh_checkpoint_commit(checkpoint) < 0) {
        smesh_checkpoint_save(checkpoint, step);
        check(smesh_checkpoint_commit(checkpoint));
    }
    dprintf(STDOUT_FILENO, "committed %" PRId64 "\n", step);
}

static void save_steps(smesh_checkpoint *checkpoint, int64_t done, int64_t steps, int floor)
{
    uint32_t random = 0;

    getentropy(&random, sizeof(random));
    head.run = least(smesh_rank() == 0 ? random : INT64_MAX);
    arm_kill(head.run);
    for (int64_t step = done + 1; step <= steps; step++) {
        for (size_t i = 0; i < word_count; i++)
            words[i] = word_at(i, step);
        runs[step - 1] = head.run + smesh_rank();
        head.lineage = extend(head.lineage, head.run);
        if (step == setting("SAVER_HOLD", 0)) {
            check(smesh_checkpoint_commit(checkpoint));
            hold();
        }
        if (setting("SAVER_AGAIN", 0))
            save_and_insist(checkpoint, step, steps);
        else
            check(smesh_checkpoint_save(checkpoint, step));

        /* A save returns only once the previous save is durable. */
        int64_t committed = least(step - 1);

        if (floor >= 0 && smesh_rank() == 0)
            expect(pwrite(floor, &committed, sizeof(committed), 0) > 0, "without a floor");
    }
}

int main(int argc, char **argv)
{
    char path[4096];
    int64_t committed = 0;

    if (argc != 3)
        return 2;
    word_count = (size_t)setting("SAVER_WORDS", 8192);
    words = calloc(word_count, sizeof(*words));
    snprintf(path, sizeof(path), "%s.floor", argv[1]);

    int floor = open(path, O_RDWR);
    smesh_checkpoint *checkpoint = smesh_checkpoint_open(argv[1], NULL);

    check(checkpoint ? 0 : -1);
    check(smesh_checkpoint_keep(checkpoint, (int)setting("SAVER_KEEP", 2)));
    check(smesh_checkpoint_add(checkpoint, "head", &head, sizeof(head), 0, NULL));
    check(smesh_checkpoint_add(checkpoint, "words", words, word_count * sizeof(*words), 0, NULL));
    check(smesh_checkpoint_add(checkpoint, "runs", runs, sizeof(runs), sizeof(*runs), NULL));

    int64_t done = check(smesh_checkpoint_restore(checkpoint));

    if (read(floor, &committed, sizeof(committed)) > 0)
        expect(done >= committed, "lost");
    verify(done);
    if (smesh_rank() == 0)
        dprintf(STDOUT_FILENO, "restored %" PRId64 "\n", done);
    save_steps(checkpoint, done, strtol(argv[2], NULL, 10), floor);
    check(smesh_checkpoint_close(checkpoint));
    return 0;
}
