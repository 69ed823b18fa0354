/* SPDX-License-Identifier: MIT */
#include "common/options/values.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "common/options/settings.h"
#include "common/options/shape.h"
#include "common/pool/bundle_list.h"
#include "common/pool/offers.h"
#include "common/text/hostnames.h"
#include "common/text/sanitize.h"
#include "common/text/units.h"

#define SHOWN 80
#define NAME_MAX_LENGTH 64
#define COUNT_MAX 100000

static bool made_of(const char *text, const char *marks)
{
    while (*text && (isalnum((unsigned char)*text) || strchr(marks, *text)))
        text++;
    return *text == '\0';
}

/* Gives the index of `text` among `words`, in which NULL stands for one that is not allowed. */
static int choose(const char *text, const char *const *words, size_t count, int64_t *number,
                  struct error *error)
{
    struct text choices = {0};
    const char *last = NULL;

    for (size_t i = 0; i < count; i++) {
        if (words[i] && strcasecmp(text, words[i]) == 0) {
            *number = (int64_t)i;
            return 0;
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (words[i] && last)
            text_add_item(&choices, ", ", "%s", last);
        last = words[i] ? words[i] : last;
    }
    error_set(error, "%s is not known: write %s or %s", SANITIZED(text, SHOWN),
              text_string(&choices), last);
    text_clear(&choices);
    return -1;
}

static int choose_policy(const char *text, bool for_hangs, int64_t *number, struct error *error)
{
    const char *names[POLICY_COUNT];

    for (size_t i = 0; i < POLICY_COUNT; i++)
        names[i] = !for_hangs || policy_table[i].for_hangs ? policy_table[i].name : NULL;
    return choose(text, names, POLICY_COUNT, number, error);
}

static int time_from(const char *text, int64_t least, int64_t *number, struct error *error)
{
    if (duration_parse(text, number, error) < 0)
        return -1;
    if (*number < least)
        return error_set(error, "%s is too short: the least is %s", text,
                         duration_format(least).text);
    return 0;
}

int value_name(const char *text, int64_t *number, struct error *error)
{
    if (strlen(text) > NAME_MAX_LENGTH || !made_of(text, "._-"))
        return error_set(error, "%s is not a name: use up to %d letters, digits, '.', '_' and '-'",
                         SANITIZED(text, SHOWN), NAME_MAX_LENGTH);
    return 0;
}

int value_shape(const char *text, int64_t *number, struct error *error)
{
    struct shape shape;

    return shape_parse(&shape, text, error);
}

int value_env(const char *text, int64_t *number, struct error *error)
{
    static const char *const words[] = {[RANK_ENV_TORCH] = "torch", [RANK_ENV_NONE] = "none"};

    return choose(text, words, sizeof(words) / sizeof(*words), number, error);
}

int value_on_failure(const char *text, int64_t *number, struct error *error)
{
    return choose_policy(text, false, number, error);
}

int value_on_hang(const char *text, int64_t *number, struct error *error)
{
    return choose_policy(text, true, number, error);
}

int value_count(const char *text, int64_t *number, struct error *error)
{
    return count_parse(text, 0, COUNT_MAX, number, error);
}

int value_time(const char *text, int64_t *number, struct error *error)
{
    return time_from(text, 0, number, error);
}

int value_time_or_off(const char *text, int64_t *number, struct error *error)
{
    *number = 0;
    return strcasecmp(text, "off") == 0 ? 0 : time_from(text, 100 * MILLISECOND, number, error);
}

int value_lost(const char *text, int64_t *number, struct error *error)
{
    return time_from(text, SECOND, number, error);
}

/* A file is read by the launcher, since the plugin has no JSON parser. */
int value_bundles(const char *text, int64_t *number, struct error *error)
{
    struct bundle_list request = {0};
    int result = *text == '@' ? 0 : bundle_list_parse(&request, text, error);

    bundle_list_clear(&request);
    return result < 0 ? error_prefix(error, "%s", SANITIZED(text, SHOWN)) : 0;
}

int value_strategy(const char *text, int64_t *number, struct error *error)
{
    enum strategy strategy;

    if (strategy_parse(text, &strategy, error) < 0)
        return -1;
    *number = strategy;
    return 0;
}

int value_resources(const char *text, int64_t *number, struct error *error)
{
    struct offers offers = {0};
    int result = offers_add_resources(&offers, text, error);

    offers_clear(&offers);
    return result < 0 ? error_prefix(error, "%s", SANITIZED(text, SHOWN)) : 0;
}

int value_lease(const char *text, int64_t *number, struct error *error)
{
    if (*text == '\0' || value_name(text, number, NULL) < 0)
        return error_set(error, "%s is not a lease's id: give what `smesh lease acquire` printed",
                         SANITIZED(text, SHOWN));
    return 0;
}

int value_hosts(const char *text, int64_t *number, struct error *error)
{
    return hostnames_check(text, error);
}
