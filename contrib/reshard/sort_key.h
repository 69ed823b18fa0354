/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Sort keys for --order: byte strings that memcmp puts in the requested order. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/text/error.h"

enum order {
    ORDER_NAME,
    ORDER_NONE,
    ORDER_SHUFFLE,
    ORDER_MD5,
    ORDER_CONTENT
};

enum key_type {
    KEY_INT,
    KEY_FLOAT,
    KEY_STRING
};

#define KEY_TEXT_MAX 1024

/* No key is a prefix of another key of the same order, so more bytes may be appended to it. */
struct sort_key {
    size_t size;
    unsigned char bytes[KEY_TEXT_MAX + 1];
};

/* Write and read a big-endian number. The first returns the end of what it wrote. */
unsigned char *sort_key_put_number(unsigned char *out, uint64_t number);
uint64_t sort_key_get_number(const unsigned char *in);

void sort_key_shuffled(struct sort_key *key, const char *record, uint64_t seed);
void sort_key_md5(struct sort_key *key, const char *record);

/* Parses a file's content of at most KEY_TEXT_MAX bytes, ignoring a BOM and outer white space. */
int sort_key_parse(struct sort_key *key, enum key_type type, const char *bytes, size_t count,
                   struct error *error);
