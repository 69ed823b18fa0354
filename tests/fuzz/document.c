/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/fuzz/document.h"

#include <assert.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>

#define STRING_MAX 512
#define DIGITS_MAX 4

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

static const char awkward[] =
    "[null, true, false, 0, 1, 2, 3, -1, 9, 255, 256, 2147483647, 4294967295, 4294967296,"
    " 9007199254740992, -9007199254740992, 0.001, 40.5, -1.5, 1e300, [], {}, [null], [[]],"
    " \"\", \"0\", \"0-2\", \"7-9\", \"n1\", \"\\u001b[2J\\r\\n\", \"\\u00e9\\u009b\", \"%n\"]";

/* Adds [CONTAINER, KEY or INDEX, VALUE] for each value inside `parent`. */
static void list_places(json_t *parent, json_t *places)
{
    const char *key;
    json_t *value;
    size_t i;

    json_object_foreach(parent, key, value) {
        json_array_append_new(places, json_pack("[OsO]", parent, key, value));
        list_places(value, places);
    }
    json_array_foreach(parent, i, value) {
        json_array_append_new(places, json_pack("[OIO]", parent, (json_int_t)i, value));
        list_places(value, places);
    }
}

static json_t *pick(const json_t *array, unsigned *seed)
{
    return json_array_get(array, (size_t)rand_r(seed) % json_array_size(array));
}

/* Millions of ranks are allowed, and would only take time. */
static bool has_large_number(const char *text)
{
    for (; *text; text++) {
        if (strspn(text, "0123456789") > DIGITS_MAX)
            return true;
    }
    return false;
}

/* NULL if the result is of no use. */
static json_t *mutate_string(const json_t *string)
{
    char bytes[STRING_MAX + 1];

    snprintf(bytes, sizeof(bytes), "%s", json_string_value(string));
    bytes[LLVMFuzzerMutate((uint8_t *)bytes, strlen(bytes), STRING_MAX)] = '\0';
    return has_large_number(bytes) ? NULL : json_string(bytes);
}

/* A value like `old` more often than not. NULL stands for none at all. */
static json_t *choose_value(const json_t *old, const json_t *places, unsigned *seed)
{
    static json_t *values;
    int way = rand_r(seed) % 8;

    if (!values)
        values = json_loads(awkward, 0, NULL);
    if (way == 0)
        return NULL;
    if (way <= 2 && json_is_string(old))
        return mutate_string(old);
    for (int tries = 0; way <= 4 && tries < 20; tries++) {
        const json_t *other = json_array_get(pick(places, seed), 2);

        if (json_typeof(other) == json_typeof(old))
            return json_deep_copy(other);
    }
    return json_deep_copy(pick(values, seed));
}

static void change(const json_t *places, unsigned *seed)
{
    const json_t *place = pick(places, seed);
    json_t *parent = json_array_get(place, 0);
    const json_t *where = json_array_get(place, 1);
    json_t *value = choose_value(json_array_get(place, 2), places, seed);

    if (json_is_array(parent)) {
        size_t index = (size_t)json_integer_value(where);

        if (rand_r(seed) % 2)
            json_array_insert_new(parent, index, json_deep_copy(pick(parent, seed)));
        else if (json_array_set(parent, index, value) < 0)
            json_array_remove(parent, index);
    } else if (rand_r(seed) % 16 == 0) {
        json_t *key = mutate_string(where);

        json_object_set_new(parent, json_string_value(key),
                            json_deep_copy(json_array_get(place, 2)));
        json_decref(key);
    } else if (json_object_set(parent, json_string_value(where), value) < 0) {
        json_object_del(parent, json_string_value(where));
    }
    json_decref(value);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    json_t *document = json_loadb((const char *)data, size, 0, NULL);
    json_t *places = json_array();

    list_places(document, places);
    if (json_array_size(places) > 0)
        change(places, &seed);

    size_t length = json_dumpb(document, NULL, 0, JSON_COMPACT);

    if (length > 0 && length <= most)
        size = json_dumpb(document, (char *)data, most, JSON_COMPACT);
    json_decref(places);
    json_decref(document);
    return size;
}

static char root[] = "state-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return place->level > 0 ? remove(path) : 0;
}

static void empty_root(void)
{
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void remove_root(void)
{
    empty_root();
    remove(root);
}

static void store_lines(const struct record *record, const char *name, const json_t *array)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s.jsonl", record->folder.text, name);

    FILE *file = fopen(path, "w");

    if (!file)
        return;
    for (size_t i = 0; i < json_array_size(array); i++) {
        json_dumpf(json_array_get(array, i), file, JSON_ENCODE_ANY);
        fputc('\n', file);
    }
    fclose(file);
}

void document_store_record(json_t *files)
{
    static bool has_root;
    struct record record;
    struct path state;
    const char *name;
    json_t *document;

    if (!has_root) {
        has_root = mkdtemp(root) && setenv("SMESH_STATE_DIR", root, 1) == 0;
        setenv("SLURM_CONF", "/dev/null", 1); /* a call that is not wrapped must find no cluster */
        atexit(remove_root);
    }
    empty_root();

    bool ready =
        has_root && state_directory(&state, "", DOCUMENT_CLUSTER, true, NULL) == 0 &&
        record_create(&record, &state, &(struct identity){.job = DOCUMENT_JOB}, 0, NULL) == 0;

    assert(ready);
    json_object_foreach(files, name, document) {
        if (strchr(name, '/'))
            continue;

        char *text = json_dumps(document, JSON_ENCODE_ANY);

        if (json_is_array(document))
            store_lines(&record, name, document);
        else
            record_store(&record, name, text, NULL);
        free(text);
    }
}
