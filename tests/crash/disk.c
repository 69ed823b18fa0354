/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/crash/disk.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct name {
    struct name *next;
    struct inode *inode;
    char text[NAME_MAX + 1];
};

struct inode {
    struct inode *next;
    int fd; /* with O_PATH; it keeps the inode number from being used again */
    struct stat status;
    char *bytes;
    size_t size;
    struct name *names;
};

struct disk {
    const char *path;
    struct inode *root;
    struct inode *inodes;
};

static void *allocate(size_t size)
{
    void *memory = calloc(1, size);

    if (!memory)
        err(2, "cannot hold the files");
    return memory;
}

/* Returns NULL if another thread has just removed the name. */
static struct inode *look_up(struct disk *disk, int directory, const char *name, int flags)
{
    int fd = openat(directory, name, O_PATH | O_CLOEXEC | flags);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return NULL;
    for (struct inode *known = disk->inodes; known; known = known->next) {
        if (known->status.st_ino == status.st_ino && known->status.st_dev == status.st_dev) {
            close(fd);
            return known;
        }
    }

    struct inode *inode = allocate(sizeof(*inode));

    *inode = (struct inode){.next = disk->inodes, .fd = fd, .status = status};
    disk->inodes = inode;
    return inode;
}

static int reopen(const struct inode *inode)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", inode->fd);

    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        err(2, "cannot read a file that was synced");
    return fd;
}

static void clear_inode(struct inode *inode)
{
    for (struct name *name; (name = inode->names); free(name))
        inode->names = name->next;
    free(inode->bytes);
    inode->bytes = NULL;
}

static void sync_bytes(struct inode *inode)
{
    int fd = reopen(inode);

    clear_inode(inode);
    fstat(fd, &inode->status);
    inode->bytes = allocate((size_t)inode->status.st_size + 1);

    ssize_t count = read(fd, inode->bytes, (size_t)inode->status.st_size);

    if (count < 0)
        err(2, "cannot read a file that was synced");
    inode->size = (size_t)count;
    close(fd);
}

static void sync_names(struct disk *disk, struct inode *inode)
{
    DIR *directory = fdopendir(reopen(inode));

    if (!directory)
        err(2, "cannot list a directory that was synced");
    clear_inode(inode);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        bool dots = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
        struct inode *child = dots ? NULL : look_up(disk, inode->fd, entry->d_name, O_NOFOLLOW);

        if (child) {
            struct name *name = allocate(sizeof(*name));

            *name = (struct name){.next = inode->names, .inode = child};
            snprintf(name->text, sizeof(name->text), "%s", entry->d_name);
            inode->names = name;
        }
    }
    closedir(directory);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the test's own tree */
static void sync_tree(struct disk *disk, struct inode *inode, bool with_bytes)
{
    if (S_ISREG(inode->status.st_mode) && with_bytes)
        sync_bytes(inode);
    if (S_ISDIR(inode->status.st_mode))
        sync_names(disk, inode);
    for (const struct name *name = inode->names; name; name = name->next)
        sync_tree(disk, name->inode, with_bytes);
}

struct disk *disk_new(const char *root)
{
    struct disk *disk = allocate(sizeof(*disk));

    disk->path = root;
    disk->root = look_up(disk, AT_FDCWD, root, O_DIRECTORY);
    if (!disk->root)
        err(2, "%s", root);
    disk_sync_all(disk);
    return disk;
}

void disk_free(struct disk *disk)
{
    for (struct inode *inode; (inode = disk->inodes); free(inode)) {
        disk->inodes = inode->next;
        clear_inode(inode);
        close(inode->fd);
    }
    free(disk);
}

void disk_sync(struct disk *disk, const char *path)
{
    struct inode *inode = look_up(disk, AT_FDCWD, path, 0);

    if (inode && S_ISDIR(inode->status.st_mode))
        sync_names(disk, inode);
    else if (inode && S_ISREG(inode->status.st_mode))
        sync_bytes(inode);
}

void disk_sync_all(struct disk *disk)
{
    sync_tree(disk, disk->root, true);
}

void disk_sync_names(struct disk *disk)
{
    sync_tree(disk, disk->root, false);
}

/* A rename is all or nothing, so a name that was moved or replaced is not a removal. */
static bool is_removed(const struct inode *directory, const struct name *name)
{
    struct stat status;

    return fstat(name->inode->fd, &status) == 0 && status.st_nlink == 0 &&
           fstatat(directory->fd, name->text, &status, AT_SYMLINK_NOFOLLOW) < 0;
}

void disk_sync_removals(struct disk *disk)
{
    for (struct inode *inode = disk->inodes; inode; inode = inode->next) {
        for (struct name **link = &inode->names; *link;) {
            struct name *name = *link;

            if (is_removed(inode, name)) {
                *link = name->next;
                free(name);
            } else {
                link = &name->next;
            }
        }
    }
}

static void write_link(int directory, const struct name *name)
{
    char target[PATH_MAX] = "";

    if (readlinkat(name->inode->fd, "", target, sizeof(target) - 1) < 0 ||
        symlinkat(target, directory, name->text) < 0)
        err(2, "cannot make the link %s", name->text);
}

static void write_file(int directory, const struct name *name)
{
    const struct inode *inode = name->inode;
    const struct timespec times[] = {inode->status.st_atim, inode->status.st_mtim};
    int fd = openat(directory, name->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                    inode->status.st_mode & ALLPERMS);

    if (fd < 0 || write(fd, inode->bytes, inode->size) != (ssize_t)inode->size ||
        futimens(fd, times) < 0)
        err(2, "cannot write %s", name->text);
    close(fd);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the test's own tree */
static void write_directory(int parent, const char *path, const struct inode *inode)
{
    mkdirat(parent, path, inode->status.st_mode & ALLPERMS);

    int fd = openat(parent, path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        err(2, "cannot make %s", path);
    for (const struct name *name = inode->names; name; name = name->next) {
        if (S_ISDIR(name->inode->status.st_mode))
            write_directory(fd, name->text, name->inode);
        else if (S_ISREG(name->inode->status.st_mode))
            write_file(fd, name);
        else if (S_ISLNK(name->inode->status.st_mode))
            write_link(fd, name);
    }
    close(fd);
}

static int remove_below(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    return place->level == 0 ? 0 : remove(path);
}

void disk_write_out(const struct disk *disk)
{
    if (nftw(disk->path, remove_below, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0)
        err(2, "cannot empty %s", disk->path);
    write_directory(AT_FDCWD, disk->path, disk->root);
}
