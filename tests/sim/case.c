/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/sim/case.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "common/os/lenient_json.h"
#include "common/record/record.h"

#define LAUNCH_TIME (500 * MILLISECOND)

struct sim_case *sim_cases;

void sim_add_case(struct sim_case *added)
{
    LL_APPEND(sim_cases, added);
}

void sim_play_case(const struct sim_case *played)
{
    played->play();
    for (struct sim_run *run = sim_runs; run; run = run->next) {
        if (!run->ended)
            sim_scancel(run);
    }
}

struct sim_run *sim_start_run(struct sim_srun srun)
{
    struct sim_run *run = sim_srun(srun);

    sim_wait(LAUNCH_TIME);
    return run;
}

void sim_finish_ranks(struct sim_run *run)
{
    for (uint32_t r = 0; r < sim_step_of(run)->size; r++)
        sim_exit_rank(RANK(run, r), 0, NULL);
}

void sim_expect(bool holds, const char *condition, const char *file, int line)
{
    if (!holds)
        sim_fail("%s:%d: expected %s", file, line, condition);
}

static json_t *parse_pattern(const char *text)
{
    struct error error;
    json_t *pattern = lenient_json_parse(text, &error);

    if (!pattern)
        sim_fail("wrong pattern %s: %s", text, error.text);
    return pattern;
}

static bool matches(const json_t *value, json_t *pattern)
{
    bool same = value && json_typeof(value) == json_typeof(pattern) &&
                json_array_size(value) == json_array_size(pattern);
    const char *key;
    json_t *part;
    size_t i;

    json_object_foreach(pattern, key, part)
        same = same && matches(json_object_get(value, key), part);
    json_array_foreach(pattern, i, part)
        same = same && matches(json_array_get(value, i), part);
    return json_is_object(pattern) || json_is_array(pattern) ? same : json_equal(value, pattern);
}

bool sim_is_stored(const struct sim_run *run, const char *pattern)
{
    return matches(run->stored, parse_pattern(pattern));
}

int sim_exit_code(struct sim_run *run)
{
    sim_await_end(run);
    return run->exit_code;
}

int sim_count_printed(const struct sim_run *run, const char *text)
{
    int count = 0;

    for (const char *at = text_string(&run->printed); (at = strstr(at, text)); at++)
        count++;
    return count;
}

static bool is_named(const struct sim_process *process, const char *start)
{
    return strncmp(process->name, start, strlen(start)) == 0;
}

int sim_count_sent(const char *party, const char *pattern)
{
    json_t *wanted = parse_pattern(pattern);
    int count = 0;

    for (const struct sim_message *sent = sim_messages; sent; sent = sent->next) {
        if (is_named(sent->from, party) || is_named(sent->to, party))
            count += matches(json_loads(sent->text, 0, NULL), wanted);
    }
    return count;
}

void sim_await_sent(const char *party, const char *pattern)
{
    int64_t deadline = sim_now + HOUR;

    for (int before = sim_count_sent(party, pattern); sim_count_sent(party, pattern) == before;) {
        if (!sim_step(deadline))
            sim_fail("%s is never sent", pattern);
    }
}

int sim_count_events(const char *pattern)
{
    json_t *wanted = parse_pattern(pattern);
    struct record record;
    int count = 0;
    json_t *event;
    size_t i;

    snprintf(record.folder.text, sizeof(record.folder.text), "%s/%s/%d.0",
             getenv("SMESH_STATE_DIR"), SIM_CLUSTER, SIM_JOB);

    json_t *events = record_events(&record, &(int64_t){0});

    json_array_foreach(events, i, event)
        count += matches(event, wanted);
    return count;
}
