/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Crash tests in the manner of SQLite's. It runs a command again and again from the same files,
 * with a fault at its first file system call, then at its second, and so on to the end. After each
 * run a check says whether the files are still consistent. */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/crash/disk.h"
#include "tests/crash/intercept.h"

static const char usage[] =
    "Usage: crashtest [OPTION...] --check=SHELL_COMMAND FOLDER COMMAND [ARGUMENT...]\n"
    "Calls in FOLDER count, of all threads and children. FOLDER is put back before each run.\n"
    "  --check=TEXT  runs after each fault, with no faults, and must succeed. It is given\n"
    "                CRASH_FAULT, CRASH_STATUS (the command's; 137 if killed) and CRASH_OUTPUT\n"
    "                (a file with the command's stdout and stderr)\n"
    "  --fault=NAME  only this kind; may be repeated\n"
    "  --every=N     only every Nth call, from another start for each kind; and always the end\n"
    "  --at=N        only call N\n"
    "  --list        run once without a fault, and print the calls\n"
    "Exit status: 0 if all checks passed, 1 at the first that failed, 77 if it cannot run here.\n"
    "Faults:\n";

static const struct fault {
    const char *name;
    int decision;
    bool lasts;
    bool power_cut; /* once the command has ended */
    void (*written_early)(struct disk *disk);
    const char *help;
} faults[] = {
    {"once", EIO, false, false, NULL, "the call fails with EIO"},
    {"always", EIO, true, false, NULL, "so do all after it"},
    {"full", ENOSPC, false, true, NULL, "it fails with ENOSPC; at the end the power is cut"},
    {"kill", INTERCEPT_KILL, false, false, NULL, "all processes are killed before the call"},
    {"cut", INTERCEPT_KILL, false, true, NULL, "and all bytes and names not synced are lost"},
    {"cut-bytes", INTERCEPT_KILL, false, true, disk_sync_names, "or only the bytes"},
    {"cut-additions", INTERCEPT_KILL, false, true, disk_sync_removals, "or all but the removals"},
};

#define FAULT_COUNT (sizeof(faults) / sizeof(faults[0]))

struct test {
    char root[PATH_MAX];
    char output[32];
    char **command;
    char *check;
    bool chosen[FAULT_COUNT];
    bool some_chosen;
    bool list;
    long every;
    long at;
    struct disk *start;
    long runs;
    long calls; /* the most that a run made before its fault */
};

struct trial {
    const struct fault *fault;
    long at;
    bool list;
    long calls;
    struct call hit;
    struct disk *disk;
};

static int decide(const struct call *call, void *context)
{
    struct trial *trial = context;

    trial->calls++;
    if (trial->list)
        printf("%ld %s %s\n", trial->calls, call->name, call->path);
    if (trial->calls == trial->at)
        trial->hit = *call;
    if (trial->calls == trial->at || (trial->calls > trial->at && trial->fault->lasts))
        return trial->fault->decision;
    if (call->effect == CALL_SYNCS_FILE)
        disk_sync(trial->disk, call->descriptor);
    else if (call->effect == CALL_SYNCS_ALL)
        disk_sync_all(trial->disk);
    return 0;
}

static bool shell(char *text)
{
    char *words[] = {(char[]){"bash"}, (char[]){"-c"}, text, NULL};
    pid_t pid;
    int status;

    fflush(stdout);
    return posix_spawnp(&pid, words[0], NULL, NULL, words, environ) == 0 &&
           waitpid(pid, &status, 0) == pid && status == 0;
}

static void report(const struct test *test, const struct trial *trial, int status)
{
    printf("FAILED: --fault=%s --at=%ld ", trial->fault->name, trial->at);
    if (trial->hit.name)
        printf("(%s of %s)", trial->hit.name, trial->hit.path);
    else
        printf("(after the last call)");
    printf("\n%s is as the check left it. The command ended with %d, and said:\n", test->root,
           status);
    shell((char[]){"tail -n 20 \"$CRASH_OUTPUT\""});
}

/* Returns whether the command got as far as call `at`. It exits if the check fails. */
static bool run_trial(struct test *test, const struct fault *fault, long at)
{
    struct trial trial = {.fault = fault, .at = at, .list = test->list};
    char number[16];

    disk_write_out(test->start);
    trial.disk = disk_new(test->root);

    int status = intercept_run(test->command, test->output, test->root, decide, &trial);

    if (fault->written_early)
        fault->written_early(trial.disk);
    if (fault->power_cut)
        disk_write_out(trial.disk);
    disk_free(trial.disk);
    snprintf(number, sizeof(number), "%d", status);
    setenv("CRASH_STATUS", number, 1);
    setenv("CRASH_FAULT", fault->name, 1);
    if ((!trial.hit.name && (status != 0 || trial.calls == 0)) ||
        (test->check && !shell(test->check))) {
        report(test, &trial, status);
        exit(1);
    }
    test->runs++;
    if (!trial.hit.name && trial.calls > test->calls)
        test->calls = trial.calls;
    return trial.hit.name;
}

static void choose_fault(struct test *test, const char *name)
{
    size_t i = 0;

    while (i < FAULT_COUNT && strcmp(faults[i].name, name) != 0)
        i++;
    if (i == FAULT_COUNT)
        errx(2, "no fault is called %s: see --help", name);
    test->chosen[i] = test->some_chosen = true;
}

static void exit_with_usage(void)
{
    fputs(usage, stderr);
    for (size_t i = 0; i < FAULT_COUNT; i++)
        fprintf(stderr, "  %-14s%s\n", faults[i].name, faults[i].help);
    exit(2);
}

static void parse_arguments(struct test *test, int argc, char **argv)
{
    static const struct option options[] = {
        {"check", required_argument, NULL, 'c'}, {"fault", required_argument, NULL, 'f'},
        {"every", required_argument, NULL, 'e'}, {"at", required_argument, NULL, 'a'},
        {"list", no_argument, NULL, 'l'},        {0},
    };

    for (int option; (option = getopt_long(argc, argv, "+", options, NULL)) != -1;) {
        if (option == 'c')
            test->check = optarg;
        else if (option == 'f')
            choose_fault(test, optarg);
        else if (option == 'e')
            test->every = strtol(optarg, NULL, 10);
        else if (option == 'a')
            test->at = strtol(optarg, NULL, 10);
        else if (option == 'l')
            test->list = true;
        else
            exit_with_usage();
    }
    if (argc - optind < 2 || test->every < 1 || (!test->check && !test->list))
        exit_with_usage();
    if (!realpath(argv[optind], test->root))
        err(2, "%s", argv[optind]);
    test->command = argv + optind + 1;
}

static void sweep(struct test *test, const struct fault *fault)
{
    long at = test->at ? test->at : 1 + (fault - faults) % test->every;

    while (run_trial(test, fault, at) && !test->at)
        at += test->every;
}

static void remove_output(void)
{
    const char *path = getenv("CRASH_OUTPUT");

    if (path)
        unlink(path);
}

int main(int argc, char **argv)
{
    static struct test test = {.every = 1, .output = "/tmp/crashtest.XXXXXX"};
    struct rlimit files;

    parse_arguments(&test, argc, argv);
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    if (close(mkstemp(test.output)) < 0)
        err(2, "%s", test.output);
    setenv("CRASH_OUTPUT", test.output, 1);
    atexit(remove_output);
    test.start = disk_new(test.root);
    if (test.list)
        run_trial(&test, faults, LONG_MAX);
    for (size_t i = 0; i < FAULT_COUNT && !test.list; i++) {
        if (test.chosen[i] || !test.some_chosen)
            sweep(&test, &faults[i]);
    }
    disk_write_out(test.start);
    printf("%ld runs passed, over %ld calls\n", test.runs, test.calls);
    return 0;
}
