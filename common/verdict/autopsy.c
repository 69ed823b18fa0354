/* SPDX-License-Identifier: MIT */
#include "common/verdict/autopsy.h"

#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define SIGNALLED 128 /* a shell adds this to the signal that ended its child */

#define NAMED(signal) [signal] = #signal

static struct word signal_name(int number)
{
    static const char *const names[NSIG] = {
        NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),    NAMED(SIGTRAP),
        NAMED(SIGABRT), NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL),   NAMED(SIGUSR1),
        NAMED(SIGSEGV), NAMED(SIGUSR2), NAMED(SIGPIPE), NAMED(SIGALRM),   NAMED(SIGTERM),
        NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGPROF), NAMED(SIGVTALRM), NAMED(SIGSYS),
    };
    struct word word;

    if (number < NSIG && names[number])
        snprintf(word.text, sizeof word.text, "%s", names[number]);
    else
        snprintf(word.text, sizeof word.text, "signal %d", number);
    return word;
}

static int exit_code_of(int wait_status)
{
    return WIFSIGNALED(wait_status) ? SIGNALLED + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

/* The signal that ended the rank or, going by its exit code, the program that it wrapped; or 0. */
static int signal_of(int wait_status)
{
    int number = exit_code_of(wait_status) - SIGNALLED;

    return number > 0 && number < NSIG ? number : 0;
}

/* SIGABRT is how C++ ends on any exception, so it says no more than an exit code does. */
static bool is_crash(const struct death *death)
{
    int number = signal_of(death->wait_status);

    return death->out_of_memory || (number != 0 && number != SIGABRT && number != SIGPIPE);
}

static enum part part_of(const struct death *death, const struct last_words *words)
{
    int number = signal_of(death->wait_status);

    if (death->wait_status == 0 && !death->on_purpose)
        return PART_NONE;
    if (words->kind == WORDS_ABORT && death->wait_status != 0)
        return PART_ABORTED;
    if (death->on_purpose)
        return words->kind == WORDS_ERROR && words->firm ? PART_RAISED : PART_NONE;
    if (death->out_of_memory || death->alone)
        return PART_FAILED;
    /* A shell also exits with 141 for a pipeline of its own. */
    if ((number == SIGPIPE && WIFSIGNALED(death->wait_status)) ||
        (words->kind == WORDS_VICTIM && (words->firm || !is_crash(death))))
        return PART_VICTIM;
    return number == SIGKILL || number == SIGTERM ? PART_KILLED : PART_FAILED;
}

static void describe_status(const struct death *death, struct autopsy *autopsy)
{
    if (WIFSIGNALED(death->wait_status)) {
        autopsy->tag = signal_name(WTERMSIG(death->wait_status));
        snprintf(autopsy->manner, sizeof autopsy->manner, "killed by %s", autopsy->tag.text);
    } else {
        snprintf(autopsy->tag.text, sizeof autopsy->tag.text, "exit %d", autopsy->exit_code);
        snprintf(autopsy->manner, sizeof autopsy->manner, "%s", autopsy->tag.text);
    }
    if (death->out_of_memory) {
        snprintf(autopsy->manner, sizeof autopsy->manner, "out of memory (%s)", autopsy->tag.text);
        autopsy->tag = (struct word){"OOM"};
    }
}

static void describe_abort(const struct last_words *words, struct autopsy *autopsy)
{
    autopsy->tag = (struct word){"MPI_Abort"};
    if (!words->has_code) {
        snprintf(autopsy->manner, sizeof autopsy->manner, "%s", words->label);
        return;
    }
    snprintf(autopsy->manner, sizeof autopsy->manner, "%s with code %d", words->label, words->code);
    /* An exit code has eight bits, and an abort must not pass for a success. */
    autopsy->exit_code = (uint8_t)words->code != 0 ? (uint8_t)words->code : 1;
}

/* The signal was ours. Left alone, it would have exited as Python does on an exception. */
static void describe_raised(struct autopsy *autopsy)
{
    autopsy->tag = (struct word){"exception"};
    snprintf(autopsy->manner, sizeof autopsy->manner, "raised an error before it was stopped");
    if (autopsy->exit_code == 0 || autopsy->exit_code > SIGNALLED)
        autopsy->exit_code = 1;
}

void autopsy_perform(const struct death *death, struct autopsy *autopsy)
{
    struct last_words words;

    last_words_read(death->tail, &words);
    *autopsy = (struct autopsy){
        .part = part_of(death, &words),
        .doubtful = !death->out_of_memory && (words.doubtful || words.kind == WORDS_VICTIM),
        .exit_code = exit_code_of(death->wait_status),
    };
    describe_status(death, autopsy);
    if (autopsy->part == PART_ABORTED)
        describe_abort(&words, autopsy);
    else if (autopsy->part == PART_RAISED)
        describe_raised(autopsy);
    else if (autopsy->part == PART_VICTIM)
        autopsy->symptom = words.kind == WORDS_VICTIM ? words.label : "broken pipe";
    else
        autopsy->crashed = is_crash(death);
    if ((death->unheard && !autopsy->crashed) || signal_of(death->wait_status) == SIGPIPE)
        autopsy->doubtful = true;
    if (!autopsy->crashed && !autopsy->symptom)
        memcpy(autopsy->error, words.error, sizeof autopsy->error);
}

char *autopsy_cause(const struct autopsy *autopsy, char cause[CAUSE_SIZE])
{
    const char *detail = autopsy->symptom ? autopsy->symptom : autopsy->error;

    snprintf(cause, CAUSE_SIZE, "%s%s%s", autopsy->manner, *detail ? ": " : "", detail);
    return cause;
}

uint64_t autopsy_likeness(const struct autopsy *autopsy)
{
    char letters[ERROR_LINE_SIZE];
    size_t count = 0;

    for (const char *at = autopsy->error; *at;) {
        if (isdigit((unsigned char)*at))
            at += strspn(at, "0123456789abcdefx.");
        else
            letters[count++] = *at++;
    }
    /* After an exception, some ranks exit and others abort in a destructor: they failed alike. */
    if (count > 0 && autopsy->part != PART_ABORTED)
        return XXH64(letters, count, 0);
    return XXH64(letters, count, XXH64(autopsy->manner, strlen(autopsy->manner), 0));
}

void death_describe(const struct death *death, struct text *out)
{
    struct autopsy autopsy;
    char cause[CAUSE_SIZE];

    autopsy_perform(death, &autopsy);
    text_add(out, "%s", autopsy_cause(&autopsy, cause));
}
