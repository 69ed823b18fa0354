/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/sim/loop.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>
#include <utlist.h>

#include "common/os/clock.h"

#define WALL_CLOCK_START (1800000000 * SECOND)
#define STEADY_CLOCK_START (1000 * SECOND)

/* Every callback takes this long, so no two things happen at the same time. */
#define CALLBACK_TIME 5

int64_t sim_now;
struct sim_process *sim_current;
bool sim_tracing;
uint64_t sim_trace_hash;

static struct sim_timer *timers; /* the earliest first */
static uint64_t random_state;

FAKE(int64_t, clock_steady, void)
{
    return STEADY_CLOCK_START + sim_now + (sim_current ? sim_current->host->clock_offset : 0);
}

FAKE(int64_t, clock_wall, void)
{
    return WALL_CLOCK_START + sim_now;
}

/* Simulated processes use no CPU time. */
FAKE(clock_t, clock, void)
{
    return 0;
}

void sim_disarm(struct sim_timer *timer)
{
    if (timer->armed)
        DL_DELETE(timers, timer);
    timer->armed = false;
}

void sim_arm(struct sim_timer *timer, int64_t delay)
{
    sim_disarm(timer);
    timer->armed = true;
    timer->due = sim_now + MAX(delay, 0);

    struct sim_timer *later = timers;

    while (later && later->due <= timer->due)
        later = later->next;
    DL_PREPEND_ELEM(timers, later, timer);
}

void sim_after(struct sim_process *owner, int64_t delay, void (*fire)(void *arg), void *arg)
{
    struct sim_timer *timer = sim_alloc(sizeof(*timer));

    *timer = (struct sim_timer){.owner = owner, .fire = fire, .arg = arg, .allocated = true};
    sim_arm(timer, delay);
}

void sim_requeue_overdue(void)
{
    int64_t now = sim_now;

    for (struct sim_timer *timer = timers, *next; timer && timer->due < now; timer = next) {
        next = timer->next;
        if (!timer->is_io)
            sim_arm(timer, 0);
    }
}

static bool has_to_wait(const struct sim_process *owner)
{
    return owner && !owner->dead && (owner->stopped || owner->host->frozen);
}

bool sim_step(int64_t deadline)
{
    struct sim_timer *timer = timers;

    while (timer && has_to_wait(timer->owner))
        timer = timer->next;
    if (!timer || MAX(timer->due, sim_now) > deadline) {
        sim_now = MAX(sim_now, deadline);
        return false;
    }
    sim_disarm(timer);

    struct sim_timer copy = *timer; /* the callback may free it */

    if (timer->allocated)
        free(timer);
    if (copy.owner && copy.owner->dead)
        return true;
    sim_now = MAX(sim_now, copy.due) + CALLBACK_TIME;
    sim_current = copy.owner;
    copy.fire(copy.arg);
    sim_current = NULL;
    return true;
}

void sim_wait(int64_t duration)
{
    for (int64_t deadline = sim_now + duration; sim_step(deadline);)
        continue;
}

void sim_seed(uint64_t seed)
{
    random_state = seed;
}

/* splitmix64's output function. */
static uint64_t mix(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

int64_t sim_random(int64_t least, int64_t most)
{
    random_state += 0x9e3779b97f4a7c15;
    return least + (int64_t)(mix(random_state) % (uint64_t)(most - least + 1));
}

bool sim_chance(int percent)
{
    return sim_random(0, 99) < percent;
}

int64_t sim_delay(int64_t least, int64_t most)
{
    int halvings = (int)sim_random(0, 7);

    return sim_random(least, least + ((most - least) >> halvings));
}

void sim_trace(const char *format, ...)
{
    char line[4096];
    va_list args;

    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);

    uint64_t hash = mix(sim_trace_hash + (uint64_t)sim_now);

    for (const char *c = line; *c; c++)
        hash = hash * 31 + (unsigned char)*c;
    sim_trace_hash = hash;
    if (sim_tracing)
        printf("%11.6f %-16s %s\n", (double)sim_now / SECOND, sim_current ? sim_current->name : "",
               line);
}

void sim_fail(const char *format, ...)
{
    va_list args;

    printf("# at %.6f s: ", (double)sim_now / SECOND);
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
    fflush(stdout);
    _exit(1);
}

void *sim_alloc(size_t size)
{
    void *memory = calloc(1, size);

    if (!memory)
        abort();
    return memory;
}
