/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/bar.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

#define FULL "##############################"
#define WIDTH ((int)sizeof(FULL) - 1)

static atomic_bool drawn;

void bar_draw(const char *label, unsigned percent)
{
    fprintf(stderr, "\r%-8s[%-*.*s] %3u%%\033[K", label, WIDTH, (int)percent * WIDTH / 100, FULL,
            percent);
    drawn = true;
}

void bar_erase(void)
{
    if (atomic_exchange(&drawn, false))
        fputs("\r\033[K", stderr);
}
