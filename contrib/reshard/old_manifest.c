/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/old_manifest.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/wire/field.h"
#include "contrib/reshard/manifest.h"

/* More than a command line or a spec file can put into "spec". */
#define VALUE_SIZE_MAX ((size_t)4 * 1024 * 1024)

/* The list of shards may not fit in memory, so the manifest is read a value at a time. */
struct reader {
    FILE *in;
    size_t room;
};

/* Gives jansson one byte at a time, since it would swallow any bytes beyond the value's end. */
static size_t read_byte(void *byte, size_t count, void *data)
{
    struct reader *reader = data;

    return count > 0 && reader->room-- > 0 ? fread_unlocked(byte, 1, 1, reader->in) : 0;
}

/* After a number, the next character is lost: in a manifest that is a comma or white space. */
static json_t *read_value(FILE *in)
{
    struct reader reader = {in, VALUE_SIZE_MAX};

    return json_load_callback(read_byte, &reader, JSON_DISABLE_EOF_CHECK | JSON_DECODE_ANY, NULL);
}

/* Skips white space, and then `mark` if that comes next. */
static bool skip(FILE *in, char mark)
{
    char next;

    if (fscanf(in, " %c", &next) != 1)
        return false;
    if (next != mark)
        ungetc((unsigned char)next, in);
    return next == mark;
}

/* Manifests of every version start with "version" and "spec". `version` is 0 for other files. */
static json_t *read_spec(FILE *in, long *version)
{
    char digits[10] = "0";
    int matched = 0;

    (void)!fscanf(in, " { \"version\" : %9[0-9] , \"spec\" :%n", digits, &matched);
    *version = strtol(digits, NULL, 10);
    return matched ? read_value(in) : NULL;
}

/* Skips to the first element of "shards". */
static bool find_shards(FILE *in)
{
    for (;;) {
        skip(in, ',');

        json_t *key = read_value(in);
        bool is_key = json_is_string(key) && skip(in, ':');
        bool found = is_key && strcmp(json_string_value(key), "shards") == 0;
        json_t *value = is_key && !found ? read_value(in) : NULL;
        bool more = value != NULL;

        json_decref(key);
        json_decref(value);
        if (!more)
            return found && skip(in, '[');
    }
}

/* A list that is damaged ends early, and the shards after that count as the user's files. */
static int read_shards(FILE *in, old_manifest_visitor *visit, void *arg, struct fault *fault)
{
    int result = 0;

    for (bool more = find_shards(in); more && result == 0; more = skip(in, ',')) {
        json_t *shard = read_value(in);
        const char *name = field_text(shard, "name");
        struct checksum checksum = {0};

        snprintf(checksum.text, sizeof(checksum.text), "%s", field_text(shard, "xxh128"));
        if (*name && strlen(name) <= NAME_MAX)
            result = visit(arg, name, &checksum, fault);
        json_decref(shard);
    }
    return result;
}

/* The first shard's name without its directory, which depends on the working directory. */
static struct path first_name(const json_t *spec)
{
    const char *output = field_text(spec, "output");
    const char *slash = strrchr(output, '/');
    const char *template = slash ? slash + 1 : output;

    if (template_count(template, &(uint64_t){0}, NULL) < 0)
        return (struct path){""};
    return template_name(template, 0);
}

static int compare(const json_t *old, const json_t *ours, const char *path, struct fault *fault)
{
    const char *key_map = field_text(old, "key-map");
    const char *advice = "move it and its shards away, or choose another --output";

    if (!*first_name(old).text)
        return fault_input(fault, "%s exists, and is no manifest: move it away", SHOW(path));
    if (strcmp(first_name(old).text, first_name(ours).text) != 0)
        return fault_input(fault, "%s is the manifest of other shards, %s: %s", SHOW(path),
                           SHOW(field_text(old, "output")), advice);
    if (strcmp(key_map, field_text(ours, "key-map")) != 0)
        return fault_input(fault, "%s is the manifest of a run with %s key map: %s", SHOW(path),
                           *key_map ? "another" : "no", advice);
    return 0;
}

static int check_file(FILE *in, const char *path, const struct spec *spec, struct fault *fault)
{
    long version;
    json_t *old = read_spec(in, &version);
    json_t *ours = spec_to_json(spec);
    int result = 0;

    if (ferror(in) || !ours)
        result = fault_system(fault, "read", path);
    else if (version > MANIFEST_VERSION)
        result = fault_input(fault,
                             "%s is of version %ld, and this release writes version %d: use a "
                             "later slurm-mesh, or move it away",
                             SHOW(path), version, MANIFEST_VERSION);
    else if (!feof(in) || ftell(in) > 0) /* an empty file holds nothing to lose */
        result = compare(old, ours, path, fault);
    json_decref(old);
    json_decref(ours);
    return result;
}

int old_manifest_read(const char *path, const struct spec *spec, old_manifest_visitor *visit,
                      void *arg, struct fault *fault)
{
    FILE *in = fopen(path, "re");

    if (!in)
        return errno == ENOENT ? 0 : fault_system(fault, "read", path);

    int result = check_file(in, path, spec, fault);

    if (result == 0 && visit)
        result = read_shards(in, visit, arg, fault);
    if (result == 0 && ferror(in))
        result = fault_system(fault, "read", path);
    fclose(in);
    return result < 0 ? -1 : 1;
}
