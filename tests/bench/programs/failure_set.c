/* SPDX-License-Identifier: GPL-2.0-or-later */

/* The time and memory that it takes to judge many exits, each with 4 KiB of stderr. */
#include <stdio.h>
#include <sys/resource.h>

#include "common/os/clock.h"
#include "common/text/units.h"
#include "common/verdict/failure_set.h"

#define EXITS 100000
#define TAIL_SIZE 4096

static void judge(const char *title, const char *filler, const char *last)
{
    struct text tail = {0};
    struct rusage usage;
    char node[16];

    while (tail.length < TAIL_SIZE && !tail.failed)
        text_add(&tail, "%s\n", filler);
    text_add(&tail, "%s\n", last);

    int64_t start = clock_steady();
    struct failure_set *set = failure_set_create(0);
    struct rank_exit rank_exit = {.node = node, .wait_status = 1 << 8, .tail = text_string(&tail)};

    for (uint32_t i = 0; i < EXITS; i++) {
        rank_exit.rank = i * 7919 % EXITS; /* a prime: every rank once, out of order */
        rank_exit.time = i;
        snprintf(node, sizeof node, "n%u", rank_exit.rank / 8);
        failure_set_add(set, &rank_exit);
    }
    verdict_destroy(failure_set_verdict(set));
    getrusage(RUSAGE_SELF, &usage);
    printf("%d exits %s, added and judged: %s, peak memory %s\n", EXITS, title,
           duration_format(clock_steady() - start).text,
           size_format((uint64_t)usage.ru_maxrss << 10).text);
    failure_set_destroy(set);
    text_clear(&tail);
}

int main(void)
{
    judge("with a traceback",
          "[rank1]:   File \"/opt/torch/nn/module.py\", line 1751, in _call_impl",
          "[rank1]: RuntimeError: [pair.cc:598] Connection closed by peer [10.0.0.1]:10141");
    judge("with a log", "2025-01-01 12:00:00 INFO step 1200 loss 2.31 lr 0.0003 tokens/s 51200",
          "ValueError: loss is nan");
    return 0;
}
