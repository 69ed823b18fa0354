/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/spec.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/os/lenient_json.h"
#include "common/text/prefix.h"
#include "common/text/units.h"
#include "contrib/reshard/reshard_error.h"

#define SPEC_FILE_MAX ((size_t)1024 * 1024)
#define DESCRIPTION_MAX 4096
#define STEM_MAX 128
#define THREADS_MAX 1024
#define BARE_SIZE_MAX (UINT64_C(1) << 40)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The words for the values of an enum, followed by NULL. */
struct choice {
    const char *words[6];
    const char *expected;
};

static const struct choice reactions = {
    {[REACTION_IGNORE] = "ignore", [REACTION_WARN] = "warn", [REACTION_ABORT] = "abort"},
    "a reaction: write ignore, warn or abort"};
static const struct choice joins = {
    {[JOIN_ADJACENT] = "adjacent", [JOIN_SHARD] = "shard", [JOIN_ALL] = "all"},
    "a choice: write adjacent, shard or all"};
static const struct choice orders = {{[ORDER_NAME] = "name",
                                      [ORDER_NONE] = "none",
                                      [ORDER_SHUFFLE] = "shuffle",
                                      [ORDER_MD5] = "md5",
                                      [ORDER_CONTENT] = "content"},
                                     "an order: write name, none, shuffle, md5 or content"};

struct setting;
typedef int parser(struct spec *spec, const struct setting *setting, const char *text,
                   struct error *error);

struct setting {
    struct flag flag;
    const char *fallback;
    parser *parse;
    size_t field;
    int64_t least;
    int64_t most;
    const struct choice *choice;
};

static void *field_of(struct spec *spec, const struct setting *setting)
{
    return (char *)spec + setting->field;
}

static int find_word(const char *text, const char *const *words)
{
    for (int i = 0; words[i]; i++) {
        if (strcasecmp(text, words[i]) == 0)
            return i;
    }
    return -1;
}

static int parse_text(struct spec *spec, const struct setting *setting, const char *text,
                      struct error *error)
{
    if ((int64_t)strlen(text) > setting->most)
        return error_set(error, "%s is too long: the limit is %d bytes", SANITIZED(text, 40),
                         (int)setting->most);
    *(const char **)field_of(spec, setting) = text;
    return 0;
}

static int parse_switch(struct spec *spec, const struct setting *setting, const char *text,
                        struct error *error)
{
    int found = find_word(text, (const char *[]){"false", "true", NULL});

    if (found < 0)
        return error_set(error, "%s is neither true nor false", SHOW(text));
    *(bool *)field_of(spec, setting) = found;
    return 0;
}

static int parse_count(struct spec *spec, const struct setting *setting, const char *text,
                       struct error *error)
{
    return count_parse(text, setting->least, setting->most, field_of(spec, setting), error);
}

static int parse_size(struct spec *spec, const struct setting *setting, const char *text,
                      struct error *error)
{
    uint64_t *size = field_of(spec, setting);

    if (size_parse(text, size, error) < 0)
        return -1;
    if (*size == 0)
        return error_set(error, "%s is too small: write it like 256M", text);
    if (*size >= BARE_SIZE_MAX && text[strspn(text, "0123456789.")] == '\0')
        return error_set(error, "%s would be %s, since a bare size is in MiB: for bytes, write %sB",
                         text, size_format(*size).text, text);
    return 0;
}

static int parse_memory(struct spec *spec, const struct setting *setting, const char *text,
                        struct error *error)
{
    char *end;

    if (!strchr(text, '%'))
        return parse_size(spec, setting, text, error);
    spec->memory_share = strtod(text, &end) / 100;
    if (strcmp(end, "%") != 0 || !(spec->memory_share > 0 && spec->memory_share <= 1))
        return error_set(error, "%s is not a share: write it like 80%%, up to 100%%", SHOW(text));
    return 0;
}

static int parse_choice(struct spec *spec, const struct setting *setting, const char *text,
                        struct error *error)
{
    int found = find_word(text, setting->choice->words);

    if (found < 0)
        return error_set(error, "%s is not %s", SHOW(text), setting->choice->expected);
    *(unsigned *)field_of(spec, setting) = (unsigned)found;
    return 0;
}

static int parse_key(struct spec *spec, const struct setting *setting, const char *text,
                     struct error *error)
{
    static const char *const types[] = {
        [KEY_INT] = "int", [KEY_FLOAT] = "float", [KEY_STRING] = "string", NULL};
    const char *extension = text + (*text == '.');
    const char *colon = strrchr(extension, ':');
    int type = colon ? find_word(colon + 1, types) : -1;

    if (type < 0 || colon == extension || colon - extension >= NAME_MAX)
        return error_set(error,
                         "%s is not a key: write an extension and int, float or string, "
                         "like .cls:int",
                         SHOW(text));
    snprintf(field_of(spec, setting), sizeof(spec->key_extension), ".%.*s",
             (int)(colon - extension), extension);
    spec->key_type = type;
    return 0;
}

/* The name without its braces and suffix, and without the separators that this leaves over. */
static struct path stem_of(const char *name, const char *suffix)
{
    struct path stem;
    size_t length = 0;

    for (; name < suffix && length < STEM_MAX; name++) {
        if (*name == '{')
            name = strchrnul(name, '}');
        else if (!strchr("-_.", *name) || (length > 0 && !strchr("-_.", stem.text[length - 1])))
            stem.text[length++] = *name;
    }
    if (length > 0 && strchr("-_.", stem.text[length - 1]))
        length--;
    stem.text[length] = '\0';
    return length > 0 ? stem : (struct path){"reshard"};
}

int spec_check_path(const char *text, struct error *error)
{
    const char *scheme_end = text + strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789+");

    if (starts_with(scheme_end, "://") || starts_with(text, "pipe:"))
        return error_set(error, "%s is a URL or a pipe: give a path on a mounted file system",
                         SHOW(text));
    if (starts_with(text, "~/"))
        return error_set(error, "%s has a ~ that the shell has not expanded: write the full path",
                         SHOW(text));
    return 0;
}

static int parse_output(struct spec *spec, const struct setting *setting, const char *text,
                        struct error *error)
{
    const char *suffix = format_suffix(text, &spec->format);
    uint64_t count;

    if (parse_text(spec, setting, text, error) < 0 || spec_check_path(text, error) < 0 ||
        template_count(text, &count, error) < 0)
        return -1;
    if (!suffix)
        return error_set(error, "%s names no format: end it in " FORMAT_SUFFIXES, SHOW(text));
    spec->template = basename(text);
    spec->dir = path_format("%.*s", (int)(spec->template - text), text);
    if (template_count(spec->dir.text, &count, NULL) < 0 || count > 1)
        return error_set(error, "%s names several folders: keep the braces in the file's name",
                         SHOW(text));
    spec->dir = template_name(spec->dir.text, 0);
    spec->stem = stem_of(spec->template, suffix);
    spec->manifest = path_format("%s%s.manifest.json", spec->dir.text, spec->stem.text);
    return 0;
}

#define FIELD(name) .field = offsetof(struct spec, name)
#define CHOICE(name, words) parse_choice, FIELD(name), .choice = &(words)

static const struct setting settings[] = {
    {{"input", "SHARDS", "a template, a glob or @FILE with one a line; may be repeated"},
     .parse = NULL},
    {{"output", "TEMPLATE", "such as 'out/shard-{0000..9999}.tar'; its suffix sets the format"},
     .parse = parse_output,
     FIELD(output),
     .most = PATH_MAX / 2},
    {{"shard-size", "SIZE", "the size of a shard on disk (256M)"},
     "256M",
     parse_size,
     FIELD(shard_size)},
    {{"join", "WHICH", "files of one name that form a record: adjacent, shard or all (shard)"},
     "shard",
     CHOICE(join, joins)},
    {{"order", "ORDER", "name, none, shuffle, md5 or content (name; with --key, content)"},
     "name",
     CHOICE(order, orders)},
    {{"seed", "N", "which shuffle (0)"}, "0", parse_count, FIELD(seed), 0, INT64_MAX},
    {{"descending", NULL, "reverse the order"}, "false", parse_switch, FIELD(descending)},
    {{"key", ".EXT:TYPE", "order by the int, float or string in this file of each record"},
     .parse = parse_key,
     FIELD(key_extension)},
    {{"key-map", "FILE", "send records to named shards"},
     .parse = parse_text,
     FIELD(key_map),
     .most = PATH_MAX - 1},
    {{"duplicates", "REACTION", "ignore, warn or abort where two files of a record clash (abort)"},
     "abort",
     CHOICE(duplicates, reactions)},
    {{"missing", "REACTION", "the same for a missing shard, end mark, key or map line (abort)"},
     "abort",
     CHOICE(missing, reactions)},
    {{"memory", "SIZE|N%", "the most that a rank uses, or its share of what it has (80%)"},
     "80%",
     parse_memory,
     FIELD(memory)},
    {{"threads", "N", "the most threads of a rank (its CPUs)"},
     .parse = parse_count,
     FIELD(threads),
     1,
     THREADS_MAX},
    {{"max-expansion", "N", "a shard may unpack to 256M plus N times its size (200)"},
     "200",
     parse_count,
     FIELD(max_expansion),
     0,
     1000000},
    /* Scripts pass it to ask for what is now the default. */
    {{"sync", NULL, "changes nothing, since output is always synced"}, .parse = NULL},
    {{"dry-run", NULL, "read and sort, list the shards, and write none"},
     "false",
     parse_switch,
     FIELD(dry_run)},
    {{"description", "TEXT", "a note for the manifest"},
     .parse = parse_text,
     FIELD(description),
     .most = DESCRIPTION_MAX},
};

size_t spec_flags(struct flag *flags)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        flags[i] = settings[i].flag;
    return COUNT_OF(settings);
}

static const char *given(const struct spec *spec, const char *name)
{
    return json_string_value(json_object_get(spec->given, name));
}

void spec_set(struct spec *spec, const char *name, const char *text)
{
    json_t *value = json_string_nocheck(text); /* a path need not be UTF-8 */

    if (!spec->given)
        spec->given = json_pack("{s:[]}", "input");
    if (strcmp(name, "input") == 0)
        json_array_append_new(json_object_get(spec->given, name), value);
    else
        json_object_set_new(spec->given, name, value);
}

static bool is_given(const struct spec *spec, const char *name)
{
    return given(spec, name) || json_array_size(json_object_get(spec->given, name)) > 0;
}

/* In a file, a name may have _ for -. */
static const struct setting *find_setting(const char *key)
{
    char name[32];

    snprintf(name, sizeof(name), "%s", key);
    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (strcasecmp(name, settings[i].flag.name) == 0)
            return &settings[i];
    }
    return NULL;
}

static int load_value(struct spec *spec, const char *name, const json_t *value, struct error *error)
{
    char text[64] = "";

    if (json_is_array(value) || json_is_object(value))
        return error_set(error, "\"%s\" must be a string, a number, true or false", name);
    if (json_is_string(value)) {
        spec_set(spec, name, json_string_value(value));
    } else if (!json_is_null(value)) {
        json_dumpb(value, text, sizeof(text) - 1, JSON_ENCODE_ANY);
        spec_set(spec, name, text);
    }
    return 0;
}

static int load_setting(struct spec *spec, const char *key, const json_t *value, json_t *seen,
                        struct error *error)
{
    const struct setting *setting = find_setting(key);
    const json_t *element;
    size_t index;

    if (strcmp(key, "version") == 0)
        return 0;
    if (!setting)
        return error_set(error, "there is no setting \"%s\": see `smesh reshard --help`",
                         SHOW(key));
    if (json_object_get(seen, setting->flag.name))
        return error_set(error, "\"%s\" is given twice: keep one", setting->flag.name);
    json_object_set_new(seen, setting->flag.name, json_true());
    if (is_given(spec, setting->flag.name))
        return 0;
    if (strcmp(setting->flag.name, "input") != 0 || !json_is_array(value))
        return load_value(spec, setting->flag.name, value, error);
    json_array_foreach(value, index, element) {
        if (load_value(spec, setting->flag.name, element, error) < 0)
            return -1;
    }
    return 0;
}

int spec_load(struct spec *spec, const char *path, struct error *error)
{
    json_t *document = lenient_json_load(path, SPEC_FILE_MAX, error);
    const json_t *version = json_object_get(document, "version");
    const char *key;
    json_t *value;
    int result = 0;

    if (!document)
        return -1;
    if (!json_is_object(document))
        result = error_set(error, "write one object, like {\"order\": \"shuffle\"}");
    else if (version && json_number_value(version) != SPEC_VERSION)
        result = error_set(error, "this release reads only version %d: use a later slurm-mesh",
                           SPEC_VERSION);

    json_t *seen = json_object(); /* since shard_size and shard-size are one setting */

    json_object_foreach(document, key, value) {
        if (result == 0)
            result = load_setting(spec, key, value, seen, error);
    }
    json_decref(seen);
    json_decref(document);
    return result < 0 ? error_prefix(error, "%s", SHOW(path)) : 0;
}

static int resolve_setting(struct spec *spec, const struct setting *setting, struct error *error)
{
    const char *name = setting->flag.name;
    struct error cause;

    if (!given(spec, name) && setting->fallback)
        spec_set(spec, name, setting->fallback);

    const char *text = given(spec, name);

    if (text && *text == '\0' && setting->field != offsetof(struct spec, description))
        return error_set(error, "--%s is empty: see `smesh reshard --help`", name);
    if (text && setting->parse && setting->parse(spec, setting, text, &cause) < 0)
        return error_set(error, "--%s=%s", name, cause.text);
    return 0;
}

int spec_resolve(struct spec *spec, struct error *error)
{
    if (!is_given(spec, "input") || !is_given(spec, "output"))
        return error_set(error, "reshard needs --input and --output: see `smesh reshard --help`");
    if (given(spec, "key") && !given(spec, "order"))
        spec_set(spec, "order", "content");
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (resolve_setting(spec, &settings[i], error) < 0)
            return -1;
    }
    if (spec->order == ORDER_CONTENT && !given(spec, "key"))
        return error_set(error, "--order=content needs a key: add one like --key=.cls:int");
    if (spec->order != ORDER_CONTENT && given(spec, "key"))
        return error_set(error, "--key has no use with --order=%s: leave out one of them",
                         given(spec, "order"));
    if (spec->order != ORDER_SHUFFLE && spec->seed != 0)
        return error_set(error, "--seed has no use with --order=%s: write --order=shuffle",
                         given(spec, "order"));
    return 0;
}

struct path spec_aside(const struct spec *spec, const char *name)
{
    return path_format("%s.%s.replaced%s%s", spec->dir.text, spec->stem.text, *name ? "/" : "",
                       name);
}

json_t *spec_text(const char *text)
{
    json_t *value = json_string(text);

    return value ? value : json_string(SANITIZED(text, PATH_MAX));
}

json_t *spec_to_json(const struct spec *spec)
{
    json_t *inputs = json_array();
    json_t *document = json_pack("{s:i,s:o}", "version", SPEC_VERSION, "input", inputs);
    json_t *input;
    size_t index;

    if (!document)
        return NULL;
    json_array_foreach(json_object_get(spec->given, "input"), index, input)
        json_array_append_new(inputs, spec_text(json_string_value(input)));
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        const struct flag *flag = &settings[i].flag;
        const char *text = given(spec, flag->name);

        if (text && settings[i].parse)
            json_object_set_new(document, flag->name,
                                flag->argument ? spec_text(text)
                                               : json_boolean(strcasecmp(text, "true") == 0));
    }
    return document;
}

void spec_clear(struct spec *spec)
{
    json_decref(spec->given);
    spec->given = NULL;
}
