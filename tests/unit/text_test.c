/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/text/prefix.h"
#include "common/text/sanitize.h"
#include "common/text/text.h"
#include "common/text/units.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

static void durations_parse_with_units_and_in_slurms_format(void **state)
{
    static const struct {
        const char *text;
        int64_t duration;
    } cases[] = {
        {"500ms", 500 * MILLISECOND},
        {"30S", 30 * SECOND},
        {"1.5h", 90 * MINUTE},
        {"1h30m", 90 * MINUTE},
        {"2d", 2 * DAY},
        {"0s", 0},
        {"1:30", 90 * SECOND},
        {"1:30:00", 90 * MINUTE},
        {"2-1:00:05", 49 * HOUR + 5 * SECOND},
        {"1-12", 36 * HOUR},
    };
    int64_t duration;

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(duration_parse(cases[i].text, &duration, NULL), 0);
        assert_int_equal(duration, cases[i].duration);
    }
}

static void bad_durations_are_refused_and_change_nothing(void **state)
{
    static const char *const cases[] = {"",   "s",   "-5s",  "5x",    "1h30", "1:2:3:4",
                                        "1:", "nan", "1e3s", "0x10s", "4000d"};
    int64_t duration = 7;
    struct error error;

    for (size_t i = 0; i < COUNT(cases); i++)
        assert_int_equal(duration_parse(cases[i], &duration, &error), -1);
    assert_int_equal(duration_parse("20", &duration, &error), -1);
    assert_string_equal(error.text, "20 has no unit: write 20s or 20m");
    assert_int_equal(duration, 7);
}

static void sizes_are_powers_of_1024_and_mebibytes_when_bare(void **state)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {{"3", 3 << 20},   {"1k", 1024},      {"1.5G", 3 << 29},
                 {"1GB", 1 << 30}, {"1gib", 1 << 30}, {"9B", 9}};
    static const char *const bad[] = {"", "G", "-1", "1X", "1BB", "1Gx", "2000P"};
    uint64_t bytes;

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(size_parse(cases[i].text, &bytes, NULL), 0);
        assert_int_equal(bytes, cases[i].bytes);
    }
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_int_equal(size_parse(bad[i], &bytes, NULL), -1);
}

static void durations_print_in_two_units_at_most(void **state)
{
    assert_string_equal(duration_format(250 * MILLISECOND).text, "250ms");
    assert_string_equal(duration_format(1500 * MILLISECOND).text, "1.5s");
    assert_string_equal(duration_format(42900 * MILLISECOND).text, "42s");
    assert_string_equal(duration_format(72 * MINUTE + SECOND).text, "1h12m");
    assert_string_equal(duration_format(10 * MINUTE).text, "10m");
}

static void items_are_separated_and_prefixes_skipped(void **state)
{
    struct text list = {0};

    text_add_item(&list, ", ", "n%d", 1);
    text_add_item(&list, ", ", "n%d", 2);
    assert_string_equal(text_string(&list), "n1, n2");
    assert_string_equal(skip_prefix(text_string(&list), "n1, "), "n2");
    assert_null(skip_prefix("n", "n1"));
    assert_true(starts_with("n", ""));
    text_clear(&list);
}

static void untrusted_text_is_sanitized(void **state)
{
    assert_string_equal(SANITIZED("\033[1;31mred\033[0m\tx\n", 32), "red x ");
    assert_string_equal(SANITIZED("\033]0;title\aok", 32), "ok");
    assert_string_equal(SANITIZED("caf\xc3\xa9 \xff\x01\xc2\x9b\xed\xa0\x80", 32),
                        "caf\xc3\xa9 ???????");
    assert_string_equal(SANITIZED("abc\xc3\xa9\xc3\xa9\xc3\xa9", 8), "abc...");
    assert_string_equal(SANITIZED("1234567", 8), "1234567");
}

static char *read_back(const char *bytes, size_t count, size_t limit)
{
    char path[] = "/tmp/text_test.XXXXXX";

    close(mkstemp(path));
    assert_int_equal(file_replace(path, bytes, count, false, NULL), 0);

    char *text = file_read_text(path, limit, NULL);

    unlink(path);
    return text;
}

static void text_files_lose_their_bom_and_carriage_returns(void **state)
{
    static const struct {
        const char *bytes;
        size_t count;
    } cases[] = {{"a\nb", 3},
                 {"\xef\xbb\xbf"
                  "a\r\nb",
                  7},
                 {"a\rb", 3}};

    for (size_t i = 0; i < COUNT(cases); i++) {
        char *text = read_back(cases[i].bytes, cases[i].count, 100);

        assert_string_equal(text, "a\nb");
        free(text);
    }
    assert_null(read_back("a\0b", 3, 100));
    assert_null(read_back("abc", 3, 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_parse_with_units_and_in_slurms_format),
        cmocka_unit_test(bad_durations_are_refused_and_change_nothing),
        cmocka_unit_test(sizes_are_powers_of_1024_and_mebibytes_when_bare),
        cmocka_unit_test(durations_print_in_two_units_at_most),
        cmocka_unit_test(items_are_separated_and_prefixes_skipped),
        cmocka_unit_test(untrusted_text_is_sanitized),
        cmocka_unit_test(text_files_lose_their_bom_and_carriage_returns),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
