/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Says that it is ready, and answers SIGTERM with exit code 1 as fast as a program can. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void quit(int number)
{
    _exit(number == SIGTERM);
}

int main(void)
{
    signal(SIGTERM, quit);
    puts("ready");
    fflush(stdout);
    for (;;)
        pause();
}
