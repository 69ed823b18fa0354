/* SPDX-License-Identifier: MIT */
/* Rewrites the text as strict JSON, line for line, and leaves the parsing to jansson. */
#include "common/os/lenient_json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/os/file.h"
#include "common/text/sanitize.h"
#include "common/text/text.h"

#define SPACE " \t\r\n"
#define DIGITS "0123456789"

struct strict {
    struct text text;
    size_t values;
    size_t containers;
};

static bool starts_comment(const char *c)
{
    return *c == '#' || (c[0] == '/' && c[1] == '/');
}

static bool closes_next(const char *c)
{
    for (c += strspn(c, SPACE); starts_comment(c); c += strspn(c, SPACE))
        c += strcspn(c, "\n");
    return *c == ']' || *c == '}';
}

static const char *copy_string(const char *c, struct text *out)
{
    char quote = *c++;

    text_add_bytes(out, "\"", 1);
    while (*c && *c != quote) {
        size_t plain = strcspn(c, "\"'\\");
        size_t length = plain ? plain : *c == '\\' && c[1] ? 2 : 1;

        if (*c == '"')
            text_add_bytes(out, "\\\"", 2);
        else if (c[0] == '\\' && c[1] == '\'')
            text_add_bytes(out, "'", 1);
        else
            text_add_bytes(out, c, length);
        c += length;
    }
    if (*c)
        text_add_bytes(out, "\"", 1);
    return *c ? c + 1 : c;
}

/* Returns the start of the next token. */
static const char *copy_token(const char *c, struct strict *strict)
{
    static const char *const constants[][2] = {
        {"None", "null"}, {"True", "true"}, {"False", "false"}};
    size_t digits = strspn(c, DIGITS);
    size_t length = digits ? digits : strspn(c, SPACE);

    if (*c == '"' || *c == '\'')
        return copy_string(c, &strict->text);
    if (starts_comment(c))
        return c + strcspn(c, "\n");
    if (*c == ',' && closes_next(c + 1)) {
        text_add_bytes(&strict->text, " ", 1);
        return c + 1;
    }
    if (digits && c[digits] == ':') {
        text_add(&strict->text, "\"%.*s\"", (int)digits, c);
        return c + digits;
    }
    for (size_t i = 0; i < sizeof(constants) / sizeof(*constants); i++) {
        size_t size = strlen(constants[i][0]);

        if (*c == *constants[i][0] && strncmp(c, constants[i][0], size) == 0) {
            text_add_bytes(&strict->text, constants[i][1], size);
            return c + size;
        }
    }
    strict->containers += *c == '[' || *c == '{';
    strict->values += *c == '[' || *c == '{' || *c == ',';
    length += length == 0;
    text_add_bytes(&strict->text, c, length);
    return c + length;
}

static int make_strict(const char *text, struct strict *strict, struct error *error)
{
    while (*text) {
        text = copy_token(text, strict);
        if (strict->values > LENIENT_JSON_VALUES_MAX ||
            strict->containers > LENIENT_JSON_CONTAINERS_MAX) {
            errno = E2BIG;
            return error_set(error, "the limit is %d values, and %d lists and objects",
                             LENIENT_JSON_VALUES_MAX, LENIENT_JSON_CONTAINERS_MAX);
        }
    }
    errno = ENOMEM;
    return strict->text.failed ? error_errno(error, "cannot hold it") : 0;
}

static json_t *parse_strict(const char *text, struct error *error)
{
    json_error_t json_error;

    errno = 0;

    json_t *document = json_loads(text, JSON_REJECT_DUPLICATES, &json_error);

    if (document)
        return document;
    /* jansson gives no text, or a wrong one, when memory has run out. */
    if (errno == ENOMEM)
        error_errno(error, "cannot hold it");
    else
        error_set(error, "line %d, column %d: this is not JSON: %s", json_error.line,
                  json_error.column, SANITIZED(json_error.text, sizeof(json_error.text)));
    return NULL;
}

json_t *lenient_json_parse(const char *text, struct error *error)
{
    struct strict strict = {0};
    json_t *document = NULL;

    if (make_strict(text, &strict, error) == 0)
        document = parse_strict(text_string(&strict.text), error);
    text_clear(&strict.text);
    return document;
}

json_t *lenient_json_load(const char *path, size_t limit, struct error *error)
{
    char *text = file_read_text(path, limit, error);
    json_t *document = text ? lenient_json_parse(text, error) : NULL;

    if (text && !document)
        error_prefix(error, "%s", SANITIZED(path, 200));
    free(text);
    return document;
}

static int refuse_key(const char *key, const char *const *known, struct error *error)
{
    struct text choices = {0};

    for (size_t i = 0; known[i]; i++)
        text_add(&choices, "%s%s", i == 0 ? "" : known[i + 1] ? ", " : " or ", known[i]);
    error_set(error, "there is no key \"%s\": write %s", SANITIZED(key, 48), text_string(&choices));
    text_clear(&choices);
    return -1;
}

int lenient_json_check_keys(const json_t *object, const char *const *known, struct error *error)
{
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)object, key, value) {
        const char *const *name = known;

        while (*name && strcmp(*name, key) != 0)
            name++;
        if (!*name)
            return refuse_key(key, known, error);
    }
    return 0;
}
