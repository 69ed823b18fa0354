/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/os/lenient_json.h"
#include "common/pool/bundle_json.h"
#include "common/pool/offers_json.h"
#include "common/pool/placement.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

static struct bundle_list load(const char *bundles)
{
    struct bundle_list request = {0};
    struct error error;

    if (bundle_list_load(&request, bundles, NULL, &error) < 0)
        fail_msg("%s: %s", bundles, error.text);
    return request;
}

static void assert_error_contains(const char *input, const struct error *error, const char *part)
{
    if (!strstr(error->text, part))
        fail_msg("%s: expected '%s' in '%s'", input, part, error->text);
}

static void every_spelling_gives_the_canonical_request(void **state)
{
    static const char *const cases[][2] = {
        {"2:role=learner:cpu=4:gpu=1+8:role=actor:cpu=1:gpu=0.25:mem=2G",
         "2:role=learner:cpu=4:gpu=1+8:role=actor:cpu=1:mem=2G:gpu=0.25"},
        {" 1, CPU = 1.0 + cpu=1:gpu=0:nope=0 ", "2:cpu=1"},
        {"Seat=2:DISK=1G+mem=1536+memory=1.5GiB", "disk=1024:seat=2+2:mem=1536M"},
        {"role=head+cpu=.5", "role=head+cpu=0.5"},
        {"mem=1K+mem=1e3+mem=1P", "mem=0.001M+mem=1000M+mem=1P"},
        {"[{}, {\"CPU\": 1}]", "cpu=0+cpu=1"},
        {"[{\"CPU\":1,\"GPU\":0.5,\"memory\":1073741824}]", "cpu=1:mem=1G:gpu=0.5"},
        {"[{'CPU': 1.0, 'memory': 2e9, 'role': None},] # from Python\n// or not",
         "cpu=1:mem=1907.3486M"},
        {"{\"bundles\":[{\"role\":\"a\",\"count\":3,\"num_gpus\":\"2\"}],\"name\":\"x\"}",
         "3:role=a:gpu=2"},
        {"{'bundles': {0: {'CPU': 2.0}, 1: {'GPU': 1.0}}, 'state': 'CREATED'}", "cpu=2+gpu=1"},
        {"[{\"GPU\":0.3333333333,\"accelerator_type:A100\":0.001}]",
         "gpu=0.3333:accelerator_type:a100=0.001"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct bundle_list spelled = load(cases[i][0]);
        struct bundle_list canonical = load(cases[i][1]);
        struct text spec = {0};

        bundle_list_format(&spelled, &spec);
        assert_string_equal(text_string(&spec), cases[i][1]);
        assert_true(bundle_list_equal(&spelled, &canonical));
        assert_int_equal(bundle_list_hash(&spelled), bundle_list_hash(&canonical));
        text_clear(&spec);
        bundle_list_clear(&spelled);
        bundle_list_clear(&canonical);
    }
}

static void requests_that_mean_other_things_differ(void **state)
{
    static const char *const cases[] = {
        "cpu=1",       "2:cpu=1",      "cpu=0+cpu=1",
        "gpu=1",       "role=a:cpu=1", "cpu=1+cpu=2",
        "cpu=2+cpu=1", "a=1",          "{'bundles': [{'CPU': 1}], 'strategy': 'SPREAD'}",
        "b=1",         "cpu=1.0001",   "role=a+cpu=1",
    };

    for (size_t i = 0; i < COUNT(cases) * COUNT(cases); i++) {
        struct bundle_list a = load(cases[i / COUNT(cases)]);
        struct bundle_list b = load(cases[i % COUNT(cases)]);
        bool same = i / COUNT(cases) == i % COUNT(cases);

        assert_int_equal(bundle_list_equal(&a, &b), same);
        assert_int_equal(bundle_list_hash(&a) == bundle_list_hash(&b), same);
        bundle_list_clear(&a);
        bundle_list_clear(&b);
    }
}

static void the_hash_never_changes(void **state)
{
    struct bundle_list request = load("2:role=learner:cpu=4:gpu=1+seat=1");

    assert_int_equal(bundle_list_hash(&request), UINT64_C(0xd12374b6650f140a));
    bundle_list_clear(&request);
}

static void totals_are_exact_and_cannot_overflow(void **state)
{
    struct bundle_list tenths = load("10:cpu=0.1+role=x:gpu=1");
    struct bundle_list huge = load("100000:mem=1P");

    assert_int_equal(bundle_list_total(&tenths, RESOURCE_CPU), AMOUNT_ONE);
    assert_string_equal(bundle_list_group(&tenths, 9)->role, "");
    assert_string_equal(bundle_list_group(&tenths, 10)->role, "x");
    assert_int_equal(bundle_list_total(&huge, RESOURCE_MEM) / BUNDLES_MAX, AMOUNT_MAX);
    bundle_list_clear(&tenths);
    bundle_list_clear(&huge);
}

static void n_bundles_of_one_nth_fit_one_device(void **state)
{
    struct offers offers = {0};
    char text[96];

    assert_int_equal(
        offers_parse_json(&offers, "[{'node':'a','resources':{'gpu':1,'cpu':1}}]", NULL), 0);
    for (int n = 1; n <= AMOUNT_ONE; n++) {
        snprintf(text, sizeof(text),
                 n % 2 ? "%d:gpu=%.17g:cpu=%.17g" : "[{'count':%d,'GPU':%.17g,'CPU':%.17g}]", n,
                 1.0 / n, 1.0 / n);

        struct bundle_list request = load(text);

        assert_int_equal(request.groups[0].amounts[RESOURCE_GPU], AMOUNT_ONE / n);
        if (n <= 200 || n % 500 == 0)
            assert_int_equal(placement_find(&request, &offers, PLACEMENT_STEPS, NULL, NULL),
                             FIT_YES);
        bundle_list_clear(&request);
    }
    offers_clear(&offers);
}

static void every_amount_reads_back_as_it_is_printed(void **state)
{
    for (int64_t amount = 0; amount <= AMOUNT_MAX; amount += 1 + amount / 20000) {
        int64_t from_text = -1;
        int64_t from_number = -1;

        amount_parse(amount_format(amount, RESOURCE_CPU).text, RESOURCE_CPU, &from_text, NULL);
        amount_from_number((double)amount / AMOUNT_ONE, RESOURCE_CPU, &from_number, NULL);
        assert_int_equal(from_text, amount);
        assert_int_equal(from_number, amount);
        amount_parse(amount_format(amount, RESOURCE_MEM).text, RESOURCE_MEM, &from_text, NULL);
        assert_int_equal(from_text, amount);
    }
}

static void python_s_forms_read_as_the_json_that_they_mean(void **state)
{
    static const char *const cases[][2] = {
        {"[None, True, False, 'None', ]", "[null,true,false,\"None\"]"},
        {"{0: 'it\\'s \"#\"', # why\n 12: \"//'\\\\\", // and\n}",
         "{\"0\":\"it's \\\"#\\\"\",\"12\":\"//'\\\\\"}"},
        {"[9223372036854775807]", "[9223372036854775807]"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        json_t *document = lenient_json_parse(cases[i][0], NULL);
        char *printed = json_dumps(document, JSON_COMPACT);

        assert_non_null(printed);
        assert_string_equal(printed, cases[i][1]);
        free(printed);
        json_decref(document);
    }
}

static void ray_serve_s_keys_are_read_in_any_order(void **state)
{
    struct bundle_list request =
        load("{\"placement_group_strategy\": \"SPREAD\", \"num_replicas\": 2,"
             " \"placement_group_bundles\": [{\"CPU\": 1}, {\"GPU\": 1}]}");

    assert_int_equal(request.strategy, STRATEGY_SPREAD);
    assert_int_equal(request.bundle_count, 2);
    bundle_list_clear(&request);
}

static void a_chosen_strategy_overrides_that_of_the_file(void **state)
{
    static const char file[] = "{\"bundles\": [{\"CPU\": 1}], \"strategy\": \"STRICT_SPREAD\"}";
    struct bundle_list request = load(file);

    assert_int_equal(request.strategy, STRATEGY_STRICT_SPREAD);
    assert_int_equal(bundle_list_load(&request, file, "Strict-Pack", NULL), 0);
    assert_int_equal(request.strategy, STRATEGY_STRICT_PACK);
    assert_int_equal(bundle_list_load(&request, file, "strict", NULL), -1);
    bundle_list_clear(&request);
}

static void bad_requests_are_refused_by_name_and_change_nothing(void **state)
{
    static const char *const cases[][2] = {
        {"", "there are no bundles"},
        {"[]", "there are no bundles"},
        {"role=head", "bundle 0 is an empty head"},
        {"2:role=head+cpu=1", "group 1, column 1: bundle 1 is empty"},
        {"cpu=1+role=x", "group 2, column 7: bundle 1 is empty"},
        {"cpu=1+", "group 2, column 7: a field is missing"},
        {"cpu=1+2:cpu=-1", "group 2, column 9: cpu=-1 is negative"},
        {"cpu=nan", "cpu=nan is not a number"},
        {"cpu=1G", "cpu=1G is not a number"},
        {"cpu=1e999", "cpu=1e999 is too large"},
        {"mem=2P", "mem=2P is too large"},
        {"cpu=0.00001", "is too small"},
        {"cpu=1:gpu=1.5", "column 7: gpu=1.5 is a fraction above one"},
        {"cpu=1,CPU=2", "cpu is given twice"},
        {"0:cpu=1", "the count 0 is not"},
        {"100000:cpu=1+cpu=2", "too many bundles"},
        {"cpu", "cpu has no value"},
        {"b.json", "put @ before its name"},
        {"[{'mem':2147483648}]", "mem is in MiB, and memory in bytes"},
        {"[{'memory':2*1024**3}]", "work out a product"},
        {"{'a1':{'placement_group_id':'a1','bundles':{0:{'CPU':-1}}}}", "CPU=-1 is negative"},
        {"role=a b:cpu=1", "cannot be a role"},
        {"role=a-b:cpu=1+role=A_B:cpu=1", "too alike"},
        {"a\a$=1", "'a?$' cannot name a resource"},
        {"a=1:b=1:c=1:d=1:e=1:f=1:g=1:h=1:i=1:j=1:k=1:l=1:m=1:n=1", "n is one resource too many"},
        {"[{\"CPU\":1},{\"CPU\":0}]", "entry 2 of the list: bundle 1 is empty"},
        {"[{\"CPU\":-1}]", "entry 1 of the list: CPU=-1 is negative"},
        {"[{\"CPU\":1e30}]", "is too large"},
        {"[\n{\"CPU\":NaN}]", "line 2"},
        {"[{\"CPU\":1,\"CPU\":2}]", "duplicate"},
        {"[{\"CPU\":null}]", "CPU is not a number"},
        {"[{\"memory\":\"1000\"}]", "memory is text with no unit"},
        {"[{\"CPU\":1,\"count\":1.5}]", "count is not a whole number"},
        {"[1]", "it is not an object"},
        {"{\"CPU\":1}", "there is no key \"CPU\""},
        {"{\"name\":\"x\"}", "there is no list of bundles"},
        {"{'bundles':[{'CPU':1}],'stratgy':'SPREAD'}", "there is no key \"stratgy\""},
        {"{'bundles':[{'CPU':1}],'count':4}", "there is no key \"count\""},
        {"{'bundles':[{'CPU':1}],'Bundles':[{'CPU':2}]}", "Bundles is given twice"},
        {"{'bundles':[{'CPU':1}],'bundle_label_selector':[{'a':'b'}]}", "Slurm's -C or -w"},
        {"[{'CPU':1,'label_selector':{'a':'b'}}]", "Slurm's -C or -w"},
        {"[{'node:10.0.0.1':0.001,'GPU':1}]", "node:10.0.0.1 is Ray's pin to a node"},
        {"gpu=1:node:10.0.0.1=0.001", "column 7: node: is Ray's pin to a node"},
        {"[{'GPU':1}] * 2", "give it \"count\""},
        {"{\"bundles\":[{\"CPU\":1}],\"strategy\":\"TIGHT\"}", "TIGHT is not a strategy"},
        {"@/no/such/file", "/no/such/file"},
    };
    struct bundle_list request = load("cpu=3");
    struct error error;

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(bundle_list_load(&request, cases[i][0], NULL, &error), -1);
        assert_error_contains(cases[i][0], &error, cases[i][1]);
        assert_int_equal(bundle_list_total(&request, RESOURCE_CPU), 3 * AMOUNT_ONE);
    }
    bundle_list_clear(&request);
}

static void offers_read_back_as_they_were_printed(void **state)
{
    static const char text[] = "{\"version\":1,\"offers\":[{\"node\":\"n1\",\"resources\":{\"cpu\":"
                               "2.5,\"mem\":100,\"gpu\":1,"
                               "\"seat\":2},\"gpus\":[0.5,0,0.5],\"cpu_scraps\":1.5}]}";
    struct offers offers = {0};

    assert_int_equal(offers_parse_json(&offers, text, NULL), 0);

    json_t *document = offers_to_json(&offers);
    char *printed = json_dumps(document, JSON_COMPACT);

    assert_string_equal(printed, text);
    free(printed);
    json_decref(document);
    offers_clear(&offers);
}

static void bad_offers_and_resources_are_refused(void **state)
{
    static const char *const files[][2] = {
        {"{\"version\":2,\"offers\":[]}", "version"},
        {"{}", "no list of offers"},
        {"{'offers':[],'size':[]}",
         "there is no key \"size\": write version, offers, sizes or expired"},
        {"[{'node':'a','resources':{},'gpu':2}]", "entry 1 of the list: there is no key \"gpu\""},
        {"[{\"resources\":{}}]", "names no node"},
        {"[{\"node\":\"a\",\"resources\":{}},{\"node\":\"a\",\"resources\":{}}]",
         "a is on offer twice"},
        {"[{\"node\":\"a\",\"resources\":{\"cpu\":-1}}]", "cpu=-1 is negative"},
        {"[{\"node\":\"a\",\"resources\":{\"gpu\":65}}]", "too many GPUs"},
        {"[{\"node\":\"a\",\"resources\":{\"gpu\":1},\"gpus\":[0.5]}]", "add up"},
    };
    static const char *const options[][2] = {
        {"", "no resource is named"},       {"seat", "has no amount"},
        {"gpu=2", "comes from Slurm"},      {"a=1,A=2", "given twice"},
        {"seat=-2", "seat=-2 is negative"},
    };
    struct offers offers = {0};
    struct error error;

    for (size_t i = 0; i < COUNT(files); i++) {
        assert_int_equal(offers_parse_json(&offers, files[i][0], &error), -1);
        assert_error_contains(files[i][0], &error, files[i][1]);
    }
    for (size_t i = 0; i < COUNT(options); i++) {
        assert_int_equal(offers_add_resources(&offers, options[i][0], &error), -1);
        assert_error_contains(options[i][0], &error, options[i][1]);
    }
    assert_int_equal(offers.count + offers.resources.custom_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_gives_the_canonical_request),
        cmocka_unit_test(requests_that_mean_other_things_differ),
        cmocka_unit_test(the_hash_never_changes),
        cmocka_unit_test(totals_are_exact_and_cannot_overflow),
        cmocka_unit_test(n_bundles_of_one_nth_fit_one_device),
        cmocka_unit_test(every_amount_reads_back_as_it_is_printed),
        cmocka_unit_test(python_s_forms_read_as_the_json_that_they_mean),
        cmocka_unit_test(ray_serve_s_keys_are_read_in_any_order),
        cmocka_unit_test(a_chosen_strategy_overrides_that_of_the_file),
        cmocka_unit_test(bad_requests_are_refused_by_name_and_change_nothing),
        cmocka_unit_test(offers_read_back_as_they_were_printed),
        cmocka_unit_test(bad_offers_and_resources_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
