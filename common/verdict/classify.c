/* SPDX-License-Identifier: MIT */
#include "common/verdict/classify.h"

#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/os/wait_status.h"

/* SIGABRT is how C++ ends on any exception, so it says no more than an exit code does. */
static bool is_crash(const struct rank_exit *exit)
{
    int number = wait_status_signal(exit->wait_status);

    return exit->out_of_memory || (number != 0 && number != SIGABRT && number != SIGPIPE);
}

static enum exit_class class_of(const struct rank_exit *exit, const struct stderr_scan *scan)
{
    int number = wait_status_signal(exit->wait_status);

    if (exit->wait_status == 0 && !exit->on_purpose)
        return EXIT_CLEAN;
    if (scan->kind == STDERR_ABORT && exit->wait_status != 0)
        return EXIT_ABORTED;
    if (exit->on_purpose)
        return scan->kind == STDERR_ERROR && scan->definite ? EXIT_RAISED : EXIT_CLEAN;
    if (exit->out_of_memory || exit->alone)
        return EXIT_FAILED;
    /* A shell also exits with 141 for a pipeline of its own. */
    if ((number == SIGPIPE && WIFSIGNALED(exit->wait_status)) ||
        (scan->kind == STDERR_VICTIM && (scan->definite || !is_crash(exit))))
        return EXIT_VICTIM;
    return number == SIGKILL || number == SIGTERM ? EXIT_KILLED : EXIT_FAILED;
}

static void describe_status(const struct rank_exit *exit, struct exit_cause *cause)
{
    if (WIFSIGNALED(exit->wait_status)) {
        cause->tag = signal_name(WTERMSIG(exit->wait_status));
        snprintf(cause->summary, sizeof cause->summary, "killed by %s", cause->tag.text);
    } else {
        snprintf(cause->tag.text, sizeof cause->tag.text, "exit %d", cause->exit_code);
        snprintf(cause->summary, sizeof cause->summary, "%s", cause->tag.text);
    }
    if (exit->out_of_memory) {
        snprintf(cause->summary, sizeof cause->summary, "out of memory (%s)", cause->tag.text);
        cause->tag = (struct word){"OOM"};
    }
}

static void describe_abort(const struct stderr_scan *scan, struct exit_cause *cause)
{
    cause->tag = (struct word){"MPI_Abort"};
    if (!scan->has_code) {
        snprintf(cause->summary, sizeof cause->summary, "%s", scan->label);
        return;
    }
    snprintf(cause->summary, sizeof cause->summary, "%s with code %d", scan->label, scan->code);
    /* An exit code has eight bits, and an abort must not pass for a success. */
    cause->exit_code = (uint8_t)scan->code != 0 ? (uint8_t)scan->code : 1;
}

/* The signal was ours. Without it, the rank would have exited as Python does on an exception. */
static void describe_raised(struct exit_cause *cause)
{
    cause->tag = (struct word){"exception"};
    snprintf(cause->summary, sizeof cause->summary, "raised an error before it was stopped");
    if (cause->exit_code == 0 || cause->exit_code > EXIT_SIGNALED(0))
        cause->exit_code = 1;
}

void exit_classify(const struct rank_exit *exit, struct exit_cause *cause)
{
    struct stderr_scan scan;

    stderr_scan(exit->tail, &scan);
    *cause = (struct exit_cause){
        .kind = class_of(exit, &scan),
        .may_be_victim = !exit->out_of_memory && (scan.may_be_victim || scan.kind == STDERR_VICTIM),
        .exit_code = wait_status_code(exit->wait_status),
    };
    describe_status(exit, cause);
    if (cause->kind == EXIT_ABORTED)
        describe_abort(&scan, cause);
    else if (cause->kind == EXIT_RAISED)
        describe_raised(cause);
    else if (cause->kind == EXIT_VICTIM)
        cause->symptom = scan.kind == STDERR_VICTIM ? scan.label : "broken pipe";
    else
        cause->crashed = is_crash(exit);
    if ((exit->stderr_unseen && !cause->crashed) ||
        wait_status_signal(exit->wait_status) == SIGPIPE)
        cause->may_be_victim = true;
    if (!cause->crashed && !cause->symptom)
        memcpy(cause->error, scan.error, sizeof cause->error);
}

char *exit_cause_format(const struct exit_cause *cause, char text[CAUSE_SIZE])
{
    const char *detail = cause->symptom ? cause->symptom : cause->error;

    snprintf(text, CAUSE_SIZE, "%s%s%s", cause->summary, *detail ? ": " : "", detail);
    return text;
}

uint64_t exit_cause_hash(const struct exit_cause *cause)
{
    char letters[ERROR_LINE_SIZE];
    size_t count = 0;

    for (const char *at = cause->error; *at;) {
        if (isdigit((unsigned char)*at))
            at += strspn(at, "0123456789abcdefx.");
        else
            letters[count++] = *at++;
    }
    /* After an exception, some ranks exit and others abort in a destructor: they failed alike. */
    if (count > 0 && cause->kind != EXIT_ABORTED)
        return XXH64(letters, count, 0);
    return XXH64(letters, count, XXH64(cause->summary, strlen(cause->summary), 0));
}
