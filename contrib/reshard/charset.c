/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/charset.h"

#include <archive_entry.h>
#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>

static locale_t utf8; /* if there is none, uselocale changes nothing */

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

static void use_utf8(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_utf8);
    uselocale(utf8);
}

bool charset_header_is_good(struct archive *archive, int result)
{
    return result == ARCHIVE_OK || (result == ARCHIVE_WARN && archive_errno(archive) == EILSEQ);
}

bool charset_is_utf8(const char *name)
{
    use_utf8();

    size_t length = mbstowcs(NULL, name, 0);

    uselocale(LC_GLOBAL_LOCALE);
    return length != (size_t)-1;
}

int charset_read_zip_header(struct archive *zip, struct archive_entry **entry)
{
    use_utf8();

    int result = archive_read_next_header(zip, entry);

    uselocale(LC_GLOBAL_LOCALE);
    return result;
}

int charset_write_header(struct archive *writer, struct archive_entry *entry)
{
    use_utf8();

    int result = archive_write_header(writer, entry);

    uselocale(LC_GLOBAL_LOCALE);
    return result;
}
