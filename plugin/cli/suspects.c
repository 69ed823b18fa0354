/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh suspects: shows or clears the user's suspect nodes. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>

#include "common/os/clock.h"
#include "common/restart/suspect_file.h"
#include "common/wire/field.h"
#include "plugin/cli/cluster_conf.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/table.h"
#include "plugin/slurm/conf.h"

struct listing {
    struct suspect_list suspects;
    int64_t now;
    bool all;
};

static double score_of(const struct listing *listing, const struct suspect_entry *evidence)
{
    return suspect_list_score(&listing->suspects, evidence->node, listing->now);
}

static bool is_shown(const struct listing *listing, const struct suspect_entry *evidence)
{
    return listing->all || score_of(listing, evidence) >= SUSPECT_THRESHOLD;
}

static json_t *node_to_json(const struct listing *listing, const struct suspect_entry *evidence)
{
    double score = score_of(listing, evidence);
    bool suspect = score >= SUSPECT_THRESHOLD;
    int64_t ends = suspect_list_ends(&listing->suspects, evidence->node, listing->now);

    return json_pack("{ss sb sf so s[]}", "node", evidence->node, "suspect", suspect, "score",
                     round(score * 100) / 100, "until",
                     suspect ? json_integer(ends / SECOND) : json_null(), "evidence");
}

static void print_json(const struct listing *listing)
{
    json_t *nodes = json_array();
    json_t *node = NULL;

    for (size_t i = 0; i < listing->suspects.count; i++) {
        const struct suspect_entry *evidence = &listing->suspects.evidence[i];

        if (!is_shown(listing, evidence))
            continue;
        if (!field_is(node, "node", evidence->node)) {
            node = node_to_json(listing, evidence);
            json_array_append_new(nodes, node);
        }
        json_array_append_new(json_object_get(node, "evidence"),
                              json_pack("{ss sI sI ss}", "kind",
                                        suspect_reason_name(evidence->reason), "time",
                                        (json_int_t)(evidence->time / SECOND), "job",
                                        (json_int_t)evidence->job, "text", evidence->text));
    }
    command_print_json(json_pack("{si so}", "version", 1, "suspects", nodes));
}

static void print_table(const struct listing *listing, const struct command_args *args)
{
    struct table table = {
        .headers =
            (const char *[]){"NODE", "SCORE", "CLEARS_IN", "AGE", "JOB", "KIND", "EVIDENCE", NULL},
    };

    for (size_t i = 0; i < listing->suspects.count; i++) {
        const struct suspect_entry *evidence = &listing->suspects.evidence[i];
        int64_t left =
            suspect_list_ends(&listing->suspects, evidence->node, listing->now) - listing->now;
        int64_t age = listing->now > evidence->time ? listing->now - evidence->time : 0;

        if (!is_shown(listing, evidence))
            continue;
        table_add(&table, "%s", evidence->node);
        table_add(&table, "%.2f", score_of(listing, evidence));
        table_add(&table, "%s", left ? duration_format(left).text : "-");
        table_add(&table, "%s", duration_format(age - age % SECOND + SECOND).text);
        table_add(&table, "%" PRIu32, evidence->job);
        table_add(&table, "%s", suspect_reason_name(evidence->reason));
        table_add(&table, "%s", evidence->text);
    }
    table_print(&table, args);
}

static int run(const struct command_args *args)
{
    struct listing listing = {.now = clock_wall(), .all = args_flag(args, "all")};
    struct path state;
    struct error error;

    cluster_conf_load();
    if (conf_state(&state, false, &error) < 0) {
        if (errno != ENOENT)
            return command_fail(EXIT_NO, "%s", error.text);
    } else if ((args_flag(args, "clear") && suspect_file_forget(state.text, &error) < 0) ||
               suspect_file_load(&listing.suspects, state.text, &error) < 0) {
        return command_fail(EXIT_NO, "%s", error.text);
    }
    suspect_list_fade(&listing.suspects, listing.now);
    if (args_flag(args, "json"))
        print_json(&listing);
    else if (!args_flag(args, "clear"))
        print_table(&listing, args);
    suspect_list_clear(&listing.suspects);
    return EXIT_YES;
}

const struct command suspects_command = {
    .name = "suspects",
    .operands = "",
    .summary = "Show the nodes that are blamed for your failures, with the evidence",
    .flags = (const struct flag[]){{"all", NULL, "also show evidence too weak to make a suspect"},
                                   {"clear", NULL, "forget all the evidence"},
                                   FLAGS_TABLE,
                                   {0}},
    .run = run,
};
