/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/text/text.h"
#include "contrib/reshard/keymap.h"
#include "contrib/reshard/member_name.h"
#include "contrib/reshard/sort_key.h"
#include "contrib/reshard/sorter.h"
#include "contrib/reshard/spec.h"
#include "contrib/reshard/template.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static void assert_names(const char *template, const char *expected)
{
    struct text names = {0};
    uint64_t count = 0;

    assert_int_equal(template_count(template, &count, NULL), 0);
    for (uint64_t i = 0; i < count; i++)
        text_add(&names, "%s%s", i > 0 ? " " : "", template_name(template, i).text);
    assert_string_equal(text_string(&names), expected);
    text_clear(&names);
}

static void templates_expand_as_in_a_shell(void **state)
{
    (void)state;
    assert_names("plain", "plain");
    assert_names("s{08..10}.tar", "s08.tar s09.tar s10.tar");
    assert_names("{9..11}", "9 10 11");
    assert_names("{0..010..5}", "000 005 010");
    assert_names("{3..1}", "3 2 1");
    assert_names("{a,,bc}-{0..1}", "a-0 a-1 -0 -1 bc-0 bc-1");
    assert_names("{x}{1..2}", "{x}1 {x}2");
}

static void malformed_and_endless_templates_are_refused(void **state)
{
    (void)state;
    const char *const bad[] = {"{1..",      "{1..x}",     "{..3}",
                               "{1..5..0}", "{a,{1..2}}", "{0..9999999999}{0..9999999999}"};
    uint64_t count;

    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(template_count(bad[i], &count, NULL), -1);
}

static void a_record_ends_at_the_first_dot_of_the_base_name(void **state)
{
    (void)state;
    assert_string_equal(member_record_end("v1.2/a.seg.png"), ".seg.png");
    assert_string_equal(member_record_end("v1.2/a"), "");
    assert_string_equal(member_record_end("d/._a.jpg"), ".jpg");
    assert_string_equal(member_record_start(".//./a/./b"), "a/./b");
}

static void a_name_resembles_a_template_with_any_digits(void **state)
{
    (void)state;
    assert_true(template_resembles("s-{00..09}.tar", "s-1234.tar"));
    assert_true(template_resembles("{a,,b1}{0..1}{0..1}0.tar", "b1770.tar"));
    assert_true(template_resembles("{a,,b1}{0..1}{0..1}0.tar", "770.tar"));
    assert_false(template_resembles("{a,,b1}{0..1}{0..1}0.tar", "a70.tar"));
    assert_false(template_resembles("s-{0..9}.tar", "s-.tar"));
    assert_false(template_resembles("s-{0..9}.tar", "s-val-0.tar"));
    assert_false(template_resembles("s-{0..9}.tar", "s-0.tar.idx"));
    assert_false(template_resembles("s1.tar", "s2.tar"));
}

static void names_tell_samples_from_other_files(void **state)
{
    (void)state;
    assert_true(member_is_in_sample("./v1/__a__.jpg") && member_is_in_sample("README.md"));
    assert_false(member_is_in_sample("v1.2/README") || member_is_in_sample("d/.gitkeep") ||
                 member_is_in_sample("__meta__/a.json"));
    assert_true(member_is_macos_file("d/._a.jpg") && member_is_macos_file("./.DS_Store") &&
                member_is_macos_file("__MACOSX/a"));
    assert_false(member_is_macos_file("a._b") || member_is_macos_file("._d/a.jpg"));
    assert_int_equal(member_count_tildes("~~~1/a~~17.b~~~1"), 2);
    assert_int_equal(
        member_count_tildes("a~.jpg") + member_count_tildes("17") + member_count_tildes("a~1b"), 0);
}

static struct sort_key parsed(enum key_type type, const char *text)
{
    struct sort_key key = {0};

    assert_int_equal(sort_key_parse(&key, type, text, strlen(text), NULL), 0);
    return key;
}

static int compare_keys(enum key_type type, const char *a, const char *b)
{
    return memcmp(parsed(type, a).bytes, parsed(type, b).bytes, KEY_TEXT_MAX);
}

static void keys_compare_as_their_values(void **state)
{
    (void)state;
    const char *const ints[] = {"-9223372036854775808", "-1", "0", "+2", "010", "9007199254740992",
                                "9007199254740993"};
    const char *const floats[] = {"-inf", "-1e9", "-.5", "0", "1e-320", "1.5", "10", "inf"};
    const char *const no_ints[] = {"", "1.0", "1 2", "0x1", "9223372036854775808"};
    struct sort_key key;

    for (size_t i = 1; i < COUNT_OF(ints); i++)
        assert_true(compare_keys(KEY_INT, ints[i - 1], ints[i]) < 0);
    for (size_t i = 1; i < COUNT_OF(floats); i++)
        assert_true(compare_keys(KEY_FLOAT, floats[i - 1], floats[i]) < 0);
    assert_int_equal(compare_keys(KEY_FLOAT, "-0", "0"), 0);
    assert_int_equal(compare_keys(KEY_STRING, "\xef\xbb\xbf a b\r\n", "a b"), 0);
    for (size_t i = 0; i < COUNT_OF(no_ints); i++)
        assert_int_equal(sort_key_parse(&key, KEY_INT, no_ints[i], strlen(no_ints[i]), NULL), -1);
}

static int resolve_missing(const char *word, struct spec *spec, struct error *error)
{
    spec_set(spec, "input", "in.tar");
    spec_set(spec, "output", "out.tar");
    spec_set(spec, "missing", word);
    return spec_resolve(spec, error);
}

static void reactions_are_read_by_name(void **state)
{
    (void)state;
    struct spec spec = {0};
    struct error error;

    assert_int_equal(resolve_missing("Abort", &spec, &error), 0);
    assert_int_equal(resolve_missing("stop", &spec, &error), -1);
    assert_string_equal(error.text,
                        "--missing=stop is not a reaction: write ignore, warn or abort");
    assert_int_equal(spec.missing, REACTION_ABORT);
    spec_clear(&spec);
}

/* Chi-squared with 23 degrees of freedom is above 50 once in a thousand. */
static void a_shuffle_gives_each_order_equally_often(void **state)
{
    (void)state;
    const char *const records[] = {"0", "1", "2", "3"};
    unsigned seen[256] = {0};
    double deviation = 0;

    for (uint64_t seed = 0; seed < 24000; seed++) {
        struct sort_key keys[4];
        unsigned order = 0;

        for (size_t i = 0; i < 4; i++)
            sort_key_shuffled(&keys[i], records[i], seed);
        for (size_t i = 0; i < 16; i++)
            order += (memcmp(keys[i / 4].bytes, keys[i % 4].bytes, 8) > 0) << (i / 4 * 2);
        seen[order]++;
    }
    for (size_t i = 0; i < COUNT_OF(seen); i++)
        deviation += seen[i] ? (seen[i] - 1000.0) * (seen[i] - 1000.0) / 1000 : 0;
    assert_true(deviation < 50);
}

static void assert_map_refused(const char *text, size_t memory, const char *message)
{
    struct error error;

    assert_null(keymap_parse(strdup(text), memory, &error));
    assert_non_null(strstr(error.text, message));
}

static void a_key_map_groups_records_and_names_the_line_at_fault(void **state)
{
    (void)state;
    struct keymap *map = keymap_parse(strdup("a b\tz\n./c,{x,y},\n\"d,e\" z\n,\n"), 4096, NULL);

    assert_int_equal(keymap_groups(map), 2);
    assert_string_equal(keymap_template(map, keymap_find(map, "a b")), "z");
    assert_string_equal(keymap_template(map, keymap_find(map, "c")), "{x,y}");
    assert_string_equal(keymap_template(map, keymap_find(map, "d,e")), "z");
    assert_int_equal(keymap_find(map, "a"), 2);
    keymap_free(map);
    assert_map_refused("a x\n\nb\n", 4096, "line 3: write a record's name");
    assert_map_refused("a.jpg x", 4096, "leave out .jpg");
    assert_map_refused("a ../x", 4096, "with no /");
    assert_map_refused("a,\"x\ny\"", 4096, "line 1");
    assert_map_refused("a x\na y", 4096, "lines 1 and 2 send a to different shards");
    assert_map_refused("a x", 8, "raise --memory");
}

static void a_key_map_with_more_columns_is_refused(void **state)
{
    (void)state;
    const char *const maps[] = {"a,x,0.9", "a\tx\t0.9", "a;x;0.9", "a  x  0.9",
                                "\"a,b\",{x,y},0.9"};

    for (size_t i = 0; i < COUNT_OF(maps); i++)
        assert_map_refused(maps[i], 4096, "line 1: it has a third column, 0.9");
    assert_map_refused("a;x;0,9", 4096, "third column, 0,9");
}

static void assert_unused(const char *text, const char *unlisted, uint64_t count, const char *cause)
{
    struct keymap *map = keymap_parse(strdup(text), 4096, NULL);
    struct error error;

    keymap_find(map, "used");
    assert_int_equal(keymap_unused(map, unlisted, &error), count);
    assert_non_null(strstr(error.text, cause));
    keymap_free(map);
}

static void an_unmatched_line_is_reported_with_its_cause(void **state)
{
    (void)state;
    assert_unused("1,x\n7,x\nused,x", "007", 2, "line 2 has 7 for 007: its leading zeros");
    assert_unused("A,x", "a", 1, "case");
    assert_unused("a,x", "train/a", 1, "folder");
    assert_unused("used,x\ne\u0301,x", "\u00e9", 1, "accents");
    assert_map_refused("cats,a\ncats,b", 4096, "swap the columns");
    assert_unused("cats,a", "a", 1, "swapped");
    assert_unused("key,shard\nused,x\nused,x", "", 1, "header");
    assert_unused("used,x\nz,x\nb,x", "c", 2, "line 2 has z, which is in no input shard");
}

#define ITEMS 20000
#define ITEMS_PER_RUN 300

static int by_text(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* The runs are too many for two rounds of merging. */
static void the_external_sort_agrees_with_qsort_and_leaves_no_file(void **state)
{
    (void)state;
    static char items[ITEMS][12];
    char dir[] = "/tmp/reshard-test.XXXXXX";
    struct sorted_runs runs = {0};
    struct sorted_runs scratch = {0};
    struct progress progress = {0};
    struct fault fault = {0};
    unsigned seed = 1;

    assert_non_null(mkdtemp(dir));
    snprintf(runs.prefix.text, PATH_MAX, "%s/run", dir);
    snprintf(scratch.prefix.text, PATH_MAX, "%s/scratch", dir);

    struct sorter *sorter = sorter_new(&runs, SORTER_MEMORY_MIN, &fault);
    struct merge *merge = merge_new(&scratch, SORTER_MEMORY_MIN, &progress, &fault);
    const unsigned char *item;
    size_t size;

    for (size_t i = 0; i < ITEMS; i++) {
        snprintf(items[i], sizeof(items[i]), "%d", rand_r(&seed) >> i % 24);
        assert_int_equal(sorter_add(sorter, items[i], strlen(items[i]), &fault), 0);
        if (i % ITEMS_PER_RUN == 0 || i == ITEMS - 1)
            assert_int_equal(sorter_flush(sorter, &fault), 0);
    }
    qsort(items, ITEMS, sizeof(items[0]), by_text);
    assert_int_equal(merge_add(merge, &runs, &fault), 0);
    for (size_t i = 0; i < ITEMS; i++) {
        assert_int_equal(merge_next(merge, &item, &size, &fault), 1);
        assert_int_equal(size, strlen(items[i]));
        assert_memory_equal(item, items[i], size);
    }
    assert_int_equal(merge_next(merge, &item, &size, &fault), 0);
    merge_free(merge);
    assert_int_equal(sorter_finish(sorter, 0, &fault), 0);
    assert_int_equal(rmdir(dir), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(templates_expand_as_in_a_shell),
        cmocka_unit_test(malformed_and_endless_templates_are_refused),
        cmocka_unit_test(a_record_ends_at_the_first_dot_of_the_base_name),
        cmocka_unit_test(a_name_resembles_a_template_with_any_digits),
        cmocka_unit_test(names_tell_samples_from_other_files),
        cmocka_unit_test(keys_compare_as_their_values),
        cmocka_unit_test(reactions_are_read_by_name),
        cmocka_unit_test(a_shuffle_gives_each_order_equally_often),
        cmocka_unit_test(a_key_map_groups_records_and_names_the_line_at_fault),
        cmocka_unit_test(a_key_map_with_more_columns_is_refused),
        cmocka_unit_test(an_unmatched_line_is_reported_with_its_cause),
        cmocka_unit_test(the_external_sort_agrees_with_qsort_and_leaves_no_file),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
