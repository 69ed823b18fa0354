/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The simulator plays histories of a job with the real controller and real agents, and prints TAP.
 * Each history runs in a child process, so that it starts from nothing and a crash ends only it. */
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/sim/case.h"
#include "tests/sim/random.h"

#define SEEDS_PER_CASE 5
#define FAILURES_MAX 10
#define REPEATED_SEEDS 20
#define CPU_SECONDS_MAX 60 /* for one history */

/* With fewer histories than this, an invariant may go unexercised by chance. */
#define COVERAGE_SEEDS 200

static const char usage[] =
    "usage: sim cases [TEXT]         play the scripted cases, or those with TEXT in their name\n"
    "       sim random COUNT [FIRST] play random histories, with seeds from FIRST or 1\n"
    "       sim trace SEED [TEXT]    print the trace of a random history, or of a case\n";

/* What a child hands back. */
struct result {
    uint64_t trace_hash;
    bool exercised[INVARIANT_COUNT];
};

static struct result *result;
static char state_dir[PATH_MAX];
static const char *program;
static int test_count;
static bool any_failed;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return place->level > 0 ? remove(path) : 0;
}

/* In memory if possible. Its name has a fixed length, and appears in no trace. */
static bool create_state_dir(void)
{
    snprintf(state_dir, sizeof(state_dir), "%s/mesh-sim.XXXXXX",
             access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
    return mkdtemp(state_dir) && setenv("SMESH_STATE_DIR", state_dir, 1) == 0;
}

_Noreturn static void play_in_child(const struct sim_case *played, uint64_t seed)
{
    setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_SECONDS_MAX, CPU_SECONDS_MAX});
    sim_seed(seed);
    sim_start_job();
    sim_watch_record();
    if (played)
        sim_play_case(played);
    else
        sim_play_random_history();
    sim_end_job();
    result->trace_hash = sim_trace_hash;
    memcpy(result->exercised, sim_exercised, sizeof(sim_exercised));
    _exit(0);
}

/* Plays a case, or a random history for NULL. Returns whether it has passed. */
static bool play(const struct sim_case *played, uint64_t seed)
{
    int status = -1;
    pid_t child;

    *result = (struct result){0};
    child = fork();
    if (child == 0)
        play_in_child(played, seed);
    wait(&status);
    nftw(state_dir, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    if (WIFSIGNALED(status))
        printf("# the history died of signal %d\n", WTERMSIG(status));
    if (status != 0 && played)
        printf("# replay it with: %s trace %" PRIu64 " \"%s\"\n", program, seed, played->name);
    else if (status != 0)
        printf("# replay it with: %s trace %" PRIu64 "\n", program, seed);
    return status == 0;
}

static void report(bool passed, const char *name)
{
    printf("%s %d %s\n", passed ? "ok" : "not ok", ++test_count, name);
    any_failed = any_failed || !passed;
}

static void play_cases(const char *text, uint64_t first, uint64_t count)
{
    for (const struct sim_case *played = sim_cases; played; played = played->next) {
        bool passed = true;

        if (!strstr(played->name, text))
            continue;
        for (uint64_t seed = first; passed && seed < first + count; seed++)
            passed = play(played, seed);
        report(passed, played->name);
    }
    if (test_count == 0)
        report(false, "some case has that name");
}

static void check_replay(uint64_t first)
{
    uint64_t last_hash = 0;
    bool exact = true;

    for (uint64_t seed = first; exact && seed < first + REPEATED_SEEDS; seed++) {
        play(NULL, seed);

        uint64_t hash = result->trace_hash;

        play(NULL, seed);
        exact = hash == result->trace_hash && hash != last_hash;
        last_hash = hash;
    }
    report(exact, "a seed replays exactly, and the next plays another history");
}

static void play_random(uint64_t count, uint64_t first)
{
    uint64_t exercised[INVARIANT_COUNT] = {0};
    int failures = 0;
    char name[128];

    for (uint64_t seed = first; seed < first + count && failures < FAILURES_MAX; seed++) {
        failures += !play(NULL, seed);
        for (int i = 0; i < INVARIANT_COUNT; i++)
            exercised[i] += result->exercised[i];
    }
    snprintf(name, sizeof(name), "%" PRIu64 " random histories keep the invariants", count);
    report(failures == 0, name);
    if (failures > 0)
        return;
    for (int i = 0; count >= COVERAGE_SEEDS && i < INVARIANT_COUNT; i++) {
        snprintf(name, sizeof(name), "%s: exercised in %" PRIu64, sim_invariant_name(i),
                 exercised[i]);
        report(exercised[i] > 0, name);
    }
    check_replay(first);
}

static bool parse_number(const char *text, uint64_t *number)
{
    char *end = NULL;

    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end;
}

/* Returns false if the command line is wrong. */
static bool run_command(int argc, char **argv)
{
    uint64_t number = 0;
    uint64_t first = 1;

    if (argc >= 2 && argc <= 3 && strcmp(argv[1], "cases") == 0) {
        play_cases(argc == 3 ? argv[2] : "", 1, SEEDS_PER_CASE);
        return true;
    }
    if (argc < 3 || argc > 4 || !parse_number(argv[2], &number))
        return false;
    sim_tracing = strcmp(argv[1], "trace") == 0;
    if (sim_tracing && argc == 4)
        play_cases(argv[3], number, 1);
    else if (sim_tracing)
        report(play(NULL, number), "the history keeps the invariants");
    else if (strcmp(argv[1], "random") == 0 && (argc == 3 || parse_number(argv[3], &first)))
        play_random(number, first);
    return test_count > 0;
}

int main(int argc, char **argv)
{
    program = argv[0];
    setvbuf(stdout, NULL, _IOLBF, 0);
    result = mmap(NULL, sizeof(*result), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (result == MAP_FAILED || !create_state_dir()) {
        perror("sim");
        return 1;
    }

    bool understood = run_command(argc, argv);

    rmdir(state_dir);
    if (!understood) {
        fputs(usage, stderr);
        return 2;
    }
    printf("1..%d\n", test_count);
    return any_failed;
}
