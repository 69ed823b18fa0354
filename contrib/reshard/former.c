/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/former.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/wire/field.h"
#include "contrib/reshard/manifest.h"

/* More than a command line and a spec file can hold. */
#define SPEC_SIZE_MAX (16L * 1024 * 1024)

static size_t read_some(void *bytes, size_t count, void *in)
{
    return ftell(in) < SPEC_SIZE_MAX ? fread(bytes, 1, count, in) : 0;
}

/* Manifests of every version start with "version", which is 0 here if the file does not. "spec" is
 * next, so the list of shards, which may not fit in memory, is never reached. */
static json_t *read_spec(FILE *in, long *version)
{
    char digits[10] = "0";
    int matched = 0;

    (void)!fscanf(in, " { \"version\" : %9[0-9] , \"spec\" :%n", digits, &matched);
    *version = strtol(digits, NULL, 10);
    return matched ? json_load_callback(read_some, in, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
}

/* Without its folder, which another working directory spells in another way. */
static struct path first_name(const json_t *spec)
{
    const char *output = field_text(spec, "output");
    const char *slash = strrchr(output, '/');
    const char *template = slash ? slash + 1 : output;

    if (template_count(template, &(uint64_t){0}, NULL) < 0)
        return (struct path){""};
    return template_name(template, 0);
}

static int compare(const json_t *former, const json_t *ours, const char *path, struct fault *fault)
{
    const char *key_map = field_text(former, "key-map");
    const char *cure = "move it away, or choose another --output";

    if (!*first_name(former).text)
        return fault_input(fault, "%s exists, and is no manifest: %s", SHOW(path), cure);
    if (strcmp(first_name(former).text, first_name(ours).text) != 0)
        return fault_input(fault, "%s is the manifest of other shards, %s: %s", SHOW(path),
                           SHOW(field_text(former, "output")), cure);
    if (strcmp(key_map, field_text(ours, "key-map")) != 0)
        return fault_input(fault, "%s is the manifest of a run with %s key map: %s", SHOW(path),
                           *key_map ? "another" : "no", cure);
    return 0;
}

static int check_file(FILE *in, const struct spec *spec, struct fault *fault)
{
    const char *path = spec->manifest.text;
    long version;
    json_t *former = read_spec(in, &version);
    json_t *ours = spec_to_json(spec);
    int result = 0;

    if (ferror(in) || !ours)
        result = fault_system(fault, "read", path);
    else if (version > MANIFEST_VERSION)
        result = fault_input(fault,
                             "%s is of version %ld, and this release writes version %d: use a "
                             "later slurm-mesh, or move it away",
                             SHOW(path), version, MANIFEST_VERSION);
    else if (!feof(in) || ftell(in) > 0) /* a power cut can leave it empty */
        result = compare(former, ours, path, fault);
    json_decref(former);
    json_decref(ours);
    return result;
}

int former_check(const struct spec *spec, struct fault *fault)
{
    FILE *in = fopen(spec->manifest.text, "re");

    if (!in)
        return errno == ENOENT ? 0 : fault_system(fault, "read", spec->manifest.text);

    int result = check_file(in, spec, fault);

    fclose(in);
    return result;
}
