/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The settings of a reshard, from flags and from the JSON file of --spec. */
#pragma once

#include <jansson.h>

#include "common/options/subcommand.h"
#include "contrib/reshard/format.h"
#include "contrib/reshard/sort_key.h"
#include "contrib/reshard/template.h"

#define SPEC_VERSION 1

/* What a run does about a problem in the data that it could tolerate. */
enum reaction {
    REACTION_IGNORE,
    REACTION_WARN,
    REACTION_ABORT
};

/* How far apart the files of one record may lie. */
enum join {
    JOIN_ADJACENT,
    JOIN_SHARD,
    JOIN_ALL
};

/* Start from {0}. Strings point into `given`. */
struct spec {
    json_t *given; /* each setting as text, by the name of its flag; "input" is a list */
    const char *output;
    const char *key_map;
    const char *description;
    uint64_t shard_size;
    enum join join;
    enum order order;
    uint64_t seed;
    bool descending;
    char key_extension[NAME_MAX + 1];
    enum key_type key_type;
    enum reaction duplicates;
    enum reaction missing;
    uint64_t memory; /* in bytes, or 0 if it is given as a share */
    double memory_share;
    uint64_t threads; /* 0 for as many as there are CPUs */
    uint64_t max_expansion;
    bool dry_run;

    /* What follows from `output`, here from "out/train-{00..99}.tar". */
    enum format format;
    struct path dir;      /* "out/" */
    const char *template; /* "train-{00..99}.tar" */
    struct path stem;     /* "train" */
    struct path manifest; /* "out/train.manifest.json" */
};

/* Lists the flag of each setting, and returns how many there are. */
size_t spec_flags(struct flag *flags);

/* Sets a setting's text, replacing any earlier one. An "input" is appended instead. */
void spec_set(struct spec *spec, const char *name, const char *text);

/* Loads from a JSON file the settings that are not set yet. */
int spec_load(struct spec *spec, const char *path, struct error *error);

/* Checks what was given, adds the defaults, and fills in the fields. */
int spec_resolve(struct spec *spec, struct error *error);

/* The path of `name` in the hidden directory that holds replaced files until the run has finished:
 * "out/.train.replaced/NAME". For "" it is the directory itself. */
struct path spec_aside(const struct spec *spec, const char *name);

/* A new document that spec_load would read. */
json_t *spec_to_json(const struct spec *spec);

/* A new JSON string: the text itself if it is UTF-8, and otherwise sanitized. */
json_t *spec_text(const char *text);

void spec_clear(struct spec *spec);

/* Fails on what other tools read as a URL, a pipe or the home directory, and we would not. */
int spec_check_path(const char *text, struct error *error);
