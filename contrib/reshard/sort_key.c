/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/sort_key.h"

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <math.h>
#include <md5.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "common/text/sanitize.h"

#define SIGN_BIT (UINT64_C(1) << 63)
#define BOM "\xef\xbb\xbf"

unsigned char *sort_key_put_number(unsigned char *out, uint64_t number)
{
    return mempcpy(out, &(uint64_t){htobe64(number)}, sizeof(number));
}

uint64_t sort_key_get_number(const unsigned char *in)
{
    uint64_t number;

    memcpy(&number, in, sizeof(number));
    return be64toh(number);
}

static void set_number(struct sort_key *key, uint64_t number)
{
    key->size = (size_t)(sort_key_put_number(key->bytes, number) - key->bytes);
}

void sort_key_shuffled(struct sort_key *key, const char *record, uint64_t seed)
{
    uint64_t hash = XXH3_64bits(record, strlen(record));

    /* The second hash makes the orders of neighbouring seeds unrelated, also for short names. */
    set_number(key, XXH64(&(uint64_t){htole64(hash)}, sizeof(hash), seed));
}

void sort_key_md5(struct sort_key *key, const char *record)
{
    MD5_CTX context;

    MD5Init(&context);
    MD5Update(&context, (const uint8_t *)record, strlen(record));
    MD5Final(key->bytes, &context);
    key->size = MD5_DIGEST_LENGTH;
}

static bool parse_int(struct sort_key *key, const char *text)
{
    char *end;

    errno = 0;
    set_number(key, (uint64_t)strtoll(text, &end, 10) ^ SIGN_BIT);
    return end != text && *end == '\0' && errno == 0;
}

static bool parse_float(struct sort_key *key, const char *text)
{
    char *end;
    double value = strtod(text, &end) + 0.0; /* the addition turns -0 into 0 */
    uint64_t bits;

    memcpy(&bits, &value, sizeof(bits));
    set_number(key, bits & SIGN_BIT ? ~bits : bits | SIGN_BIT);
    return end != text && *end == '\0' && !isnan(value);
}

int sort_key_parse(struct sort_key *key, enum key_type type, const char *bytes, size_t count,
                   struct error *error)
{
    const char *end = bytes + count;
    char text[KEY_TEXT_MAX + 1];

    if (memchr(bytes, '\0', count))
        return error_set(error, "it holds binary data, and a key must be text");
    if (count >= strlen(BOM) && memcmp(bytes, BOM, strlen(BOM)) == 0)
        bytes += strlen(BOM);
    while (bytes < end && isspace((unsigned char)*bytes))
        bytes++;
    while (bytes < end && isspace((unsigned char)end[-1]))
        end--;
    *(char *)mempcpy(text, bytes, (size_t)(end - bytes)) = '\0';

    if (type == KEY_STRING) {
        key->size = strlen(text) + 1;
        memcpy(key->bytes, text, key->size);
    } else if (type == KEY_INT && !parse_int(key, text)) {
        return error_set(error,
                         "'%s' is not a whole number of 64 bits: mend it, or end --key in "
                         ":float or :string",
                         SANITIZED(text, 40));
    } else if (type == KEY_FLOAT && !parse_float(key, text)) {
        return error_set(error, "'%s' is not a number: mend it, or end --key in :string",
                         SANITIZED(text, 40));
    }
    return 0;
}
