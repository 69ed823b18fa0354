/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Does what its arguments say with libsmesh. "R:" before a word keeps it to rank R.
 *
 *     who  ready  progress=TEXT  barrier  abort=CODE  exit=CODE  kill
 *     rounds=N     so many minimums, each checked
 *     until=FILE   minimums, each checked, until that file exists
 *     touch=FILE   await=FILE (beating)   idle=FILE (the same without beats) */
#include <fcntl.h>
#include <signal.h>
#include <smesh.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void check(int result)
{
    if (result < 0) {
        fprintf(stderr, "meet: %s\n", smesh_error());
        exit(1);
    }
}

/* The least moves from rank to rank, and no two rounds share it. Returns whether any rank `stops`.
 */
static int round_trip(int stops)
{
    static int64_t round;
    int64_t base = INT64_MIN + 4 * ++round;
    int64_t value = base + (round % smesh_size() == smesh_rank() ? !stops : 3);

    check(smesh_minimum(&value));
    if (value != base && value != base + 1) {
        fprintf(stderr, "meet: a wrong minimum in round %lld\n", (long long)round);
        exit(99);
    }
    return value == base;
}

static void await(const char *file, int beating)
{
    while (access(file, F_OK) < 0) {
        if (beating)
            smesh_beat();
        usleep(10000);
    }
}

static void act(const char *word, const char *argument)
{
    int number = (int)strtol(argument, NULL, 10);

    if (!strcmp(word, "who"))
        printf("%d/%d attempt=%d role=%s tp=%d\n", smesh_rank(), smesh_size(), smesh_attempt(),
               smesh_role(), smesh_coordinate("tp"));
    else if (!strcmp(word, "ready"))
        check(smesh_ready());
    else if (!strcmp(word, "progress"))
        check(smesh_progress(argument));
    else if (!strcmp(word, "barrier"))
        check(smesh_barrier());
    else if (!strcmp(word, "abort"))
        smesh_abort(number, "the input is \033[31mgone");
    else if (!strcmp(word, "exit"))
        exit(number);
    else if (!strcmp(word, "kill"))
        raise(SIGKILL);
    else if (!strcmp(word, "touch"))
        close(creat(argument, 0666));
    else if (!strcmp(word, "await") || !strcmp(word, "idle"))
        await(argument, word[0] == 'a');
    else if (!strcmp(word, "rounds"))
        while (number-- > 0)
            round_trip(0);
    else if (!strcmp(word, "until"))
        while (!round_trip(access(argument, F_OK) == 0))
            usleep(1000);
    else
        exit(2);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        char *word = NULL;
        long rank = strtol(argv[i], &word, 10);

        if (*word == ':' && rank != smesh_rank())
            continue;
        word += *word == ':';

        char *name = strsep(&word, "=");

        act(name, word ? word : "");
    }
    return 0;
}
