/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "plugin/proto/messages.h"

/* Frees `json`. */
static void assert_json(json_t *json, const char *expected)
{
    char *text = json_dumps(json, JSON_COMPACT);

    assert_string_equal(text, expected);
    free(text);
    json_decref(json);
}

static void unset_fields_are_sent_as_their_presence_says(void **state)
{
    assert_json(MESSAGE_PACK(close, .token = "t"),
                "{\"type\":\"close\",\"token\":\"t\",\"attempt\":0}");
    assert_json(MESSAGE_PACK(status, .columns = true), "{\"type\":\"status\",\"long\":true}");
    assert_json(MESSAGE_PACK(view, .name = "a", .state = "running", .ranks = json_object(),
                             .lost = "", .started = 1500000),
                "{\"name\":\"a\",\"step\":0,\"attempt\":0,\"size\":0,\"state\":\"running\","
                "\"ranks\":{},\"verdict\":null,\"abort\":null,\"lost\":\"\",\"started\":1.5,"
                "\"ended\":null}");
}

static void a_message_without_a_required_field_is_not_packed(void **state)
{
    assert_null(MESSAGE_PACK(open, .token = "t", .layout = json_object()));
}

static void an_optional_zero_is_told_from_no_number(void **state)
{
    for (int given = 0; given < 2; given++) {
        json_t *json = MESSAGE_PACK(collective_offer, .broken = "", .offer = {given, 0});
        struct msg_collective_offer offer;

        assert_int_equal(MESSAGE_UNPACK(collective_offer, json, &offer, NULL), 0);
        assert_int_equal(offer.offer.given, given);
        json_decref(json);
    }
}

static void a_missing_or_mistyped_field_is_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"{\"type\":\"stop\"}", "\"reason\""},
        {"{\"type\":\"stop\",\"reason\":null}", "\"reason\""},
        {"{\"type\":\"stop\",\"reason\":\"r\",\"ranks\":3}", "\"ranks\""},
        {"{\"type\":\"stop\",\"reason\":\"r\",\"all\":1}", "\"all\""},
        {"{\"type\":\"status\",\"reason\":\"r\"}", "\"type\""},
        {"[]", "\"type\""},
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        json_t *json = json_loads(cases[i][0], 0, NULL);
        struct msg_stop stop;
        struct error error;

        assert_int_equal(MESSAGE_UNPACK(stop, json, &stop, &error), -1);
        assert_non_null(strstr(error.text, cases[i][1]));
        assert_null(stop.reason);
        json_decref(json);
    }
}

static void another_release_may_omit_optional_fields_and_add_others(void **state)
{
    json_t *json = json_loads(
        "{\"type\":\"sample\",\"round\":7,\"detail\":1,\"urgent\":true,\"later\":[]}", 0, NULL);
    struct msg_sample sample = {.gentle = true};

    assert_int_equal(MESSAGE_UNPACK(sample, json, &sample, NULL), 0);
    assert_true(sample.round == 7 && sample.detail == 1 && sample.urgent && !sample.gentle);
    json_decref(json);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unset_fields_are_sent_as_their_presence_says),
        cmocka_unit_test(a_message_without_a_required_field_is_not_packed),
        cmocka_unit_test(an_optional_zero_is_told_from_no_number),
        cmocka_unit_test(a_missing_or_mistyped_field_is_refused_by_name),
        cmocka_unit_test(another_release_may_omit_optional_fields_and_add_others),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
