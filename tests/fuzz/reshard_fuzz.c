/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Each input is read as everything that reshard parses: a template, a key, a key map, a spec, a
 * manifest, a tar file, the names of a zip file, and the kernel's files on memory. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/os/file.h"
#include "contrib/reshard/charset.h"
#include "contrib/reshard/keymap.h"
#include "contrib/reshard/manifest.h"
#include "contrib/reshard/rank_limits.h"
#include "contrib/reshard/spec.h"
#include "contrib/reshard/tar.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *kernel_text;

char *__wrap_file_read(const char *path, size_t limit, size_t *length, struct error *error)
{
    assert(!*path || strncmp(path, "/proc/", 6) == 0 || strncmp(path, "/sys/fs/cgroup", 14) == 0);
    return strdup(kernel_text);
}

static void read_limits(const char *text)
{
    uint64_t physical = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    struct rank_limits limits;

    kernel_text = text;
    rank_limits_find(&limits, &(struct spec){.memory_share = 1}, NULL);
    assert(limits.memory <= physical && limits.cpus > 0);
}

static void read_template(const char *text)
{
    uint64_t count;

    if (template_count(text, &count, NULL) < 0)
        return;
    assert(count > 0);
    assert(strlen(template_name(text, 0).text) <= strlen(text));
    assert(strlen(template_name(text, count - 1).text) <= strlen(text));
    assert(strlen(text) > NAME_MAX || template_resembles(text, template_name(text, 0).text));
}

static void read_keymap(const char *text)
{
    struct keymap *map = keymap_parse(strdup(text), SIZE_MAX, NULL);

    for (uint32_t group = 0; group < keymap_groups(map); group++)
        assert(!strchr(keymap_template(map, group), '/'));
    assert(keymap_find(map, "a") <= keymap_groups(map));
    keymap_unused(map, "b", &(struct error){0});
    keymap_free(map);
}

static void read_spec(int fd)
{
    struct spec spec = {0};
    struct error error;
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (spec_load(&spec, path, &error) == 0 && spec_resolve(&spec, &error) == 0)
        json_decref(spec_to_json(&spec));
    spec_clear(&spec);
}

static int visit_shard(void *arg, const char *name, const struct checksum *checksum,
                       struct fault *fault)
{
    assert(*name && strlen(name) <= NAME_MAX);
    return 0;
}

static void read_manifest(int fd)
{
    struct spec spec = {0};
    struct fault fault = {0};

    spec_set(&spec, "output", "shard-{0..9}.tar");
    snprintf(spec.manifest.text, sizeof(spec.manifest.text), "/proc/self/fd/%d", fd);
    assert(manifest_read(spec.manifest.text, &spec, visit_shard, NULL, &fault) == 1 ||
           fault.bad_input);
    spec_clear(&spec);
}

static void read_zip(int fd)
{
    struct archive *zip = archive_read_new();
    struct archive_entry *entry;

    archive_read_support_format_zip_seekable(zip);
    if (lseek(fd, 0, SEEK_SET) == 0 && archive_read_open_fd(zip, fd, TAR_BLOCK) == ARCHIVE_OK) {
        while (charset_read_zip_header(zip, &entry) == ARCHIVE_OK)
            archive_entry_pathname(entry);
    }
    archive_read_free(zip);
}

/* The plan counts on this bound. */
static void check_renaming(int fd, struct span span, size_t length)
{
    uint64_t most = span.length + tar_rename_growth(length);
    struct text headers = {0};
    char name[1024] = "";

    if (tar_rename_member(fd, &span, memset(name, 'n', length), &headers) == 0)
        assert(headers.length % TAR_BLOCK == 0 && headers.length + span.length <= most);
    text_clear(&headers);
}

/* Members lie within the file, one after the other. */
static void read_tar(int fd, size_t size)
{
    struct fault fault;
    struct tar *tar = tar_open(fd, 0, "input", &fault);
    struct archive_entry *entry;
    struct span span;
    uint64_t end = 0;

    while (tar && tar_next(tar, &entry, &fault) > 0 && tar_span(tar, &span, &fault) == 0) {
        assert(span.offset >= end && span.length >= TAR_BLOCK);
        end = span.offset + span.length;
        assert(end <= size);
        check_renaming(fd, span, 1 + size % 1000);
    }
    tar_close(tar);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    int fd = memfd_create("input", MFD_CLOEXEC);
    struct sort_key key;

    if (text && fd >= 0 && file_write_all(fd, data, size) == 0) {
        read_template(text);
        read_keymap(text);
        read_limits(text);
        read_spec(fd);
        read_manifest(fd);
        read_tar(fd, size);
        if (size >= FORMAT_MAGIC_SIZE && format_detect(data) == FORMAT_ZIP)
            read_zip(fd);
    }
    for (enum key_type type = KEY_INT; size <= KEY_TEXT_MAX && type <= KEY_STRING; type++)
        sort_key_parse(&key, type, (const char *)data, size, NULL);
    if (fd >= 0)
        close(fd);
    free(text);
    return 0;
}
