/* SPDX-License-Identifier: GPL-2.0-or-later */

/* The time and memory that it takes to judge many deaths, each with 4 KiB of stderr. */
#include <stdio.h>
#include <sys/resource.h>

#include "common/os/clock.h"
#include "common/text/units.h"
#include "common/verdict/verdict.h"

#define DEATHS 100000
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
    struct inquest *inquest = inquest_create(0);
    struct death death = {.node = node, .wait_status = 1 << 8, .tail = text_string(&tail)};

    for (uint32_t i = 0; i < DEATHS; i++) {
        death.rank = i * 7919 % DEATHS; /* a prime: every rank once, out of order */
        death.time = i;
        snprintf(node, sizeof node, "n%u", death.rank / 8);
        inquest_add(inquest, &death);
    }
    json_decref(inquest_verdict(inquest));
    getrusage(RUSAGE_SELF, &usage);
    printf("%d deaths %s, added and judged: %s (target 1s), peak memory %s\n", DEATHS, title,
           duration_format(clock_steady() - start).text,
           size_format((uint64_t)usage.ru_maxrss << 10).text);
    inquest_destroy(inquest);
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
