/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/text/error.h"

/* Keys whose order under memcmp is the order that was asked for. */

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

/* No key of one order is the start of another, so more bytes may follow it. */
struct key {
    size_t size;
    unsigned char bytes[KEY_TEXT_MAX + 1];
};

/* Numbers with the most significant byte first. The first returns the end of what it wrote. */
unsigned char *key_put_number(unsigned char *out, uint64_t number);
uint64_t key_get_number(const unsigned char *in);

void key_shuffled(struct key *key, const char *record, uint64_t seed);
void key_md5(struct key *key, const char *record);

/* From the bytes of a file, at most KEY_TEXT_MAX, less a BOM and the white space around them. */
int key_parse(struct key *key, enum key_type type, const char *bytes, size_t count,
              struct error *error);
