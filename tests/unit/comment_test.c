/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>
#include <string.h>

#include "common/record/comment_entry.h"
#include "common/record/comment_text.h"
#include "common/scheduler/lease_mark.h"
#include "common/wire/field.h"

/* From {name, ranks: {STATUS: RANKS}, verdict}. */
static json_t *entry_of(const json_t *mesh)
{
    struct verdict *verdict = verdict_decode(json_object_get(mesh, "verdict"));
    struct rankmap *statuses = rankmap_create();
    struct rankset ranks = {0};

    for (enum status status = 0; status < STATUS_COUNT; status++) {
        rankset_parse(&ranks, field_text(json_object_get(mesh, "ranks"), status_name(status)),
                      NULL);
        for (size_t i = 0; i < ranks.count; i++)
            rankmap_set(statuses, ranks.ranges[i].first, ranks.ranges[i].last,
                        &(struct rankvalue){.status = status}, NULL);
    }

    json_t *entry = comment_entry_create(field_text(mesh, "name"), 0, statuses, verdict);

    rankset_clear(&ranks);
    rankmap_destroy(statuses);
    verdict_destroy(verdict);
    return entry;
}

static json_t *entries_of(const char *meshes_text)
{
    json_t *meshes = json_loads(meshes_text, 0, NULL);
    json_t *entries = json_array();
    json_t *mesh;
    size_t i;

    json_array_foreach(meshes, i, mesh)
        json_array_append_new(entries, entry_of(mesh));
    json_decref(meshes);
    return entries;
}

static struct comment_text text;

static int forget(void **state)
{
    comment_text_clear(&text);
    return 0;
}

/* Reads `old`, and writes. Returns whether the user was seen to have changed it. */
static bool rewrite(const char *old, const char *meshes, const char *mark, const char *wanted)
{
    json_t *entries = entries_of(meshes);
    int changed = comment_text_read(&text, old);

    assert_string_equal(comment_text_compose(&text, entries, mark), wanted);
    json_decref(entries);
    return changed;
}

/* The same for a job's first write. */
static void expect(const char *old, const char *meshes, const char *mark, const char *wanted)
{
    comment_text_clear(&text);
    assert_false(rewrite(old, meshes, mark, wanted));
}

static const char stopped[] = "[{\"name\": \"a\", \"ranks\": {\"Stopped\": \"0-3\"}}]";
static const char running[] = "[{\"name\": \"a\", \"ranks\": {\"Running\": \"0-3\"}}]";

static void a_verdict_shows_its_tag_and_no_output(void **state)
{
    expect("my text",
           "[{\"name\": \"train\", \"ranks\": {\"Failed\": \"2\", \"Running\": \"0-1,3-7\"}, "
           "\"verdict\": "
           "{\"culprit\": \"2\", \"nodes\": \"n1\", \"tag\": \"SIG}SEGV\", \"stderr\": "
           "[\"secret\"], \"kind\": \"failure\", \"cause\": \"secret\", \"exit_code\": 139, "
           "\"confidence\": \"sure\", \"victims\": \"\", \"after\": 1, \"headline\": \"secret\"}}]",
           NULL, "my text mesh{train:Running=0-1,3-7;Failed=2;culprit=2@n1(SIGSEGV)}");
}

static void text_that_looks_like_ours_is_the_users(void **state)
{
    expect("a mesh{x:Running=1} b mesh-lease{mine} c", running, NULL,
           "a mesh{x:Running=1} b mesh-lease{mine} c mesh{a:Running=0-3}");
    expect("mesh{a:Running=0-3}", running, NULL, "mesh{a:Running=0-3}  mesh{a:Running=0-3}");
    assert_false(rewrite("mesh{a:Running=0-3}  mesh{a:Running=0-3}", stopped, NULL,
                         "mesh{a:Running=0-3}  mesh{a:Stopped=0-3}"));
    assert_true(rewrite("mesh{a:Running=0-3} too", "[]", NULL, "mesh{a:Running=0-3} too"));
}

static void our_words_are_found_when_the_user_writes_them_back(void **state)
{
    expect("", running, NULL, "mesh{a:Running=0-3}");
    assert_true(rewrite("mesh{a:Running=0-3} x", stopped, NULL, "x mesh{a:Stopped=0-3}"));
    assert_true(rewrite("x mesh{a:Running=0-3};y", stopped, NULL, "x;y mesh{a:Stopped=0-3}"));
}

static void a_later_controller_replaces_only_the_words_at_the_end(void **state)
{
    static const char *const pairs[][2] = {
        {"mesh{b:Failed=0;culprit=0(exit 1)} mesh-lease{expired=0@5}", "mesh{a:Running=0-3}"},
        {"mesh{x:Running=1} y mesh{b:Stopped=0}", "mesh{x:Running=1} y mesh{a:Running=0-3}"},
        {"mesh{x:Running=1}  mesh{b:Stopped=0}", "mesh{x:Running=1}  mesh{a:Running=0-3}"},
        {"{\"x\":1,\"slurm-mesh\":\"mesh{b:Stopped=0}\"}",
         "{\"x\":1,\"slurm-mesh\":\"mesh{a:Running=0-3}\"}"},
    };

    for (size_t i = 0; i < sizeof(pairs) / sizeof(*pairs); i++) {
        comment_text_clear(&text);
        text.inherited = true;
        rewrite(pairs[i][0], running, NULL, pairs[i][1]);
    }
}

static void a_json_object_gains_a_member_and_keeps_every_byte(void **state)
{
    expect("{}", running, NULL, "{\"slurm-mesh\":\"mesh{a:Running=0-3}\"}");
    expect(
        "{ \"n\": 1.50, \"id\": 123456789012345678901\n}\n", running, NULL,
        "{ \"n\": 1.50, \"id\": 123456789012345678901,\"slurm-mesh\":\"mesh{a:Running=0-3}\"\n}\n");
    assert_true(rewrite("{\"slurm-mesh\": \"mesh{a:Running=0-3}\", \"z\": {\"slurm-mesh\": \"\"}}",
                        stopped, NULL,
                        "{ \"z\": {\"slurm-mesh\": \"\"},\"slurm-mesh\":\"mesh{a:Stopped=0-3}\"}"));
}

static void other_json_is_left_alone(void **state)
{
    static const char *const comments[] = {"[1, 2]", "\"text\"", "42",
                                           "{\"slurm-mesh\": \"mine\"}"};

    for (size_t i = 0; i < sizeof(comments) / sizeof(*comments); i++)
        expect(comments[i], running, "expired=0@5", comments[i]);
}

static void a_mark_that_slurmctld_removes_is_no_change_by_the_user(void **state)
{
    static const char *const pairs[][2] = {
        {"x", "x mesh-lease{expired=0@5}"},
        {"{\"x\":1} ", "{\"x\":1,\"slurm-mesh\":\"mesh-lease{expired=0@5}\"} "},
    };

    for (size_t i = 0; i < sizeof(pairs) / sizeof(*pairs); i++) {
        char *comment = strdup(pairs[i][1]);
        struct lease_mark mark;

        expect(pairs[i][0], "[]", "expired=0@5", comment);
        assert_true(lease_mark_read(&mark, comment));
        lease_mark_remove(&mark, comment);
        assert_false(rewrite(comment, "[]", NULL, pairs[i][0]));
        free(comment);
    }
}

static void the_users_text_is_never_cut_and_the_limit_never_passed(void **state)
{
    json_t *entries = entries_of(
        "[{\"name\": \"old\", \"ranks\": {\"Stopped\": \"0-9\"}}, {\"name\": \"new\", \"ranks\": "
        "{\"Running\": \"0,2,4,6,8,10,12,14,16,18,20,22\"}}]");
    static const char *const forms[] = {
        " mesh{old:Stopped=0-9} mesh{new:Running=0,2,4,6,8,10,12,14,16,18,20,22}",
        " mesh{old:Stopped=0-9} mesh{new:Running=#12}", " mesh{new:Running=#12}", ""};
    struct text user = {0};
    size_t form = 0;

    while (user.length < COMMENT_TEXT_MAX) {
        text_add(&user, "u");
        if (form < 3 && user.length + strlen(forms[form]) > COMMENT_TEXT_MAX)
            form++;

        comment_text_read(&text, user.data);

        const char *comment = comment_text_compose(&text, entries, NULL);

        assert_memory_equal(comment, user.data, user.length);
        assert_string_equal(comment + user.length, forms[form]);
    }
    text_clear(&user);
    json_decref(entries);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_verdict_shows_its_tag_and_no_output),
        cmocka_unit_test(text_that_looks_like_ours_is_the_users),
        cmocka_unit_test(our_words_are_found_when_the_user_writes_them_back),
        cmocka_unit_test(a_later_controller_replaces_only_the_words_at_the_end),
        cmocka_unit_test(a_json_object_gains_a_member_and_keeps_every_byte),
        cmocka_unit_test(other_json_is_left_alone),
        cmocka_unit_test(a_mark_that_slurmctld_removes_is_no_change_by_the_user),
        cmocka_unit_test(the_users_text_is_never_cut_and_the_limit_never_passed),
    };

    return cmocka_run_group_tests(tests, NULL, forget);
}
