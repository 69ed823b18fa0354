/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>
#include <string.h>

#include "common/record/caption.h"
#include "common/text/text.h"

static json_t *captions_of(const char *meshes_text)
{
    json_t *meshes = json_loads(meshes_text, 0, NULL);
    json_t *captions = json_array();
    json_t *mesh;
    size_t i;

    json_array_foreach(meshes, i, mesh)
        json_array_append_new(captions, caption_create(mesh));
    json_decref(meshes);
    return captions;
}

static void expect(const char *old, const char *meshes, const char *mark, const char *wanted)
{
    json_t *captions = captions_of(meshes);
    char *comment = caption_compose(old, captions, mark);

    assert_string_equal(comment, wanted);
    free(comment);
    json_decref(captions);
}

static const char running[] = "[{\"name\": \"a\", \"ranks\": {\"Running\": \"0-3\"}}]";

static void a_verdict_shows_its_tag_and_no_output(void **state)
{
    expect("my text",
           "[{\"name\": \"train\", \"ranks\": {\"Failed\": \"2\", \"Running\": \"0-1,3-7\"}, "
           "\"verdict\": "
           "{\"culprit\": \"2\", \"nodes\": \"n1\", \"tag\": \"SIG}SEGV\", \"stderr\": "
           "[\"secret\"]}}]",
           NULL, "my text mesh{train:Running=0-1,3-7;Failed=2;culprit=2@n1(SIGSEGV)}");
}

static void only_our_own_words_are_replaced(void **state)
{
    expect("mesh{a:Failed=0}", running, NULL, "mesh{a:Running=0-3}");
    expect("x mesh{b:Stopped=0} y mesh-lease{z}", running, "w",
           "x y mesh{a:Running=0-3} mesh-lease{w}");
    expect("mesh{mine} amesh{a:Running=1} mesh{", running, NULL,
           "mesh{mine} amesh{a:Running=1} mesh{ mesh{a:Running=0-3}");
}

static void the_users_text_is_never_cut_and_the_limit_never_passed(void **state)
{
    json_t *captions = captions_of(
        "[{\"name\": \"old\", \"ranks\": {\"Stopped\": \"0-9\"}}, {\"name\": \"new\", \"ranks\": "
        "{\"Running\": \"0,2,4,6,8,10,12,14,16,18,20,22\"}}]");
    static const char *const forms[] = {
        " mesh{old:Stopped=0-9} mesh{new:Running=0,2,4,6,8,10,12,14,16,18,20,22}",
        " mesh{old:Stopped=0-9} mesh{new:Running=#12}", " mesh{new:Running=#12}", ""};
    struct text user = {0};
    size_t form = 0;

    while (user.length < CAPTION_COMMENT_MAX) {
        text_add(&user, "u");
        if (form < 3 && user.length + strlen(forms[form]) > CAPTION_COMMENT_MAX)
            form++;

        char *comment = caption_compose(user.data, captions, NULL);

        assert_memory_equal(comment, user.data, user.length);
        assert_string_equal(comment + user.length, forms[form]);
        free(comment);
    }
    text_clear(&user);
    json_decref(captions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_verdict_shows_its_tag_and_no_output),
        cmocka_unit_test(only_our_own_words_are_replaced),
        cmocka_unit_test(the_users_text_is_never_cut_and_the_limit_never_passed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
