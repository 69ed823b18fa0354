/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/charset.h"

#include <archive_entry.h>
#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The header before a file's data in a zip: a fixed part, the name, and extra fields. */
#define ZIP_SIGNATURE "PK\x03\x04"
#define ZIP_FLAGS_AT 6
#define ZIP_NAME_SIZE_AT 26
#define ZIP_EXTRA_SIZE_AT 28
#define ZIP_NAME_AT 30
#define ZIP_FLAG_UTF8 0x800
#define ZIP_HEADER_MOST 8192

static locale_t utf8; /* if there is none, uselocale changes nothing */

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "en_US.UTF-8", (locale_t)0);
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

static bool is_ascii(const char *name)
{
    while (*name && (unsigned char)*name < 0x80)
        name++;
    return *name == '\0';
}

static size_t zip_number(const char *bytes)
{
    return (unsigned char)bytes[0] | (size_t)(unsigned char)bytes[1] << 8;
}

/* libarchive composes the accents of a name in UTF-8, and so changes the names that macOS writes.
 * It also turns backslashes into slashes. The true bytes are in the header that ends where the
 * file's data starts. */
static void restore_name(struct archive_entry *entry, int fd, off_t data)
{
    size_t length = strlen(archive_entry_pathname(entry));
    char bytes[ZIP_HEADER_MOST + 1];
    ssize_t size = data < ZIP_HEADER_MOST ? data : ZIP_HEADER_MOST;

    if (size < 0 || pread(fd, bytes, (size_t)size, data - size) != size)
        return;
    for (ssize_t at = size - ZIP_NAME_AT; at >= 0; at--) {
        char *header = bytes + at;
        const char *name = header + ZIP_NAME_AT;
        size_t name_end = ZIP_NAME_AT + zip_number(header + ZIP_NAME_SIZE_AT);

        if (memcmp(header, ZIP_SIGNATURE, strlen(ZIP_SIGNATURE)) != 0 ||
            name_end + zip_number(header + ZIP_EXTRA_SIZE_AT) != (size_t)(size - at))
            continue;
        header[name_end] = '\0';
        /* Otherwise the name may have come from an extra field, which is the better one. */
        if (zip_number(header + ZIP_FLAGS_AT) & ZIP_FLAG_UTF8 ||
            (strchr(name, '\\') && strlen(name) == length))
            archive_entry_copy_pathname(entry, name);
        return;
    }
}

int charset_read_zip_header(struct archive *zip, int fd, struct archive_entry **entry)
{
    use_utf8();

    int result = archive_read_next_header(zip, entry);
    const char *name = result == ARCHIVE_OK ? archive_entry_pathname(*entry) : NULL;
    /* The target of a symbolic link is its data, and has been read with the header. */
    const char *target = name ? archive_entry_symlink(*entry) : NULL;

    uselocale(LC_GLOBAL_LOCALE);
    if (name && (!is_ascii(name) || strchr(name, '/')))
        restore_name(*entry, fd,
                     archive_filter_bytes(zip, 0) - (off_t)(target ? strlen(target) : 0));
    return result;
}

int charset_write_header(struct archive *writer, struct archive_entry *entry)
{
    use_utf8();
    if (mbstowcs(NULL, archive_entry_pathname(entry), 0) == (size_t)-1)
        uselocale(LC_GLOBAL_LOCALE);

    int result = archive_write_header(writer, entry);

    uselocale(LC_GLOBAL_LOCALE);
    return result;
}
