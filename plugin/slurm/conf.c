/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/conf.h"

#include <dlfcn.h>
#include <glob.h>
#include <pthread.h>
#include <slurm/slurm_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "common/os/file.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/compat.h"
#include "plugin/slurm/query.h"

#define INCLUDE_DEPTH_MAX 8
#define INCLUDED_FILES_MAX 1024 /* a file that includes itself often would take hours */
#define PLUGSTACK_MAX (1 << 20)

/* libslurm exports the configuration that it read, though its header gives only the type. Asking
 * slurmctld for it instead would cost a call for every srun and every smesh. */
extern slurm_conf_t slurm_conf;
int slurm_conf_init(const char *path); /* the part of slurm_init that loads no plugin */

/* Where Slurm's own commands look for a file that goes with slurm.conf. On a configless client that
 * is a copy in memory. */
char *slurm_get_extra_conf_path(const char *name);
void slurm_xfree(void **memory);

static char munge_socket[108];

/* Some of Slurm's auth plugins need symbols that libslurm hides. Slurm's own commands get them from
 * libslurmfull.so, which is in the plugin directory. */
static void load_hidden_symbols(void)
{
    char *directories = strdup(slurm_conf.plugindir ? slurm_conf.plugindir : "");

    for (char *rest = directories, *directory; (directory = strsep(&rest, ":"));) {
        if (*directory == '/' &&
            dlopen(path_format("%s/libslurmfull.so", directory).text, RTLD_LAZY | RTLD_GLOBAL))
            break;
    }
    free(directories);
}

static bool is_munge(const char *plugin)
{
    return !plugin || strstr(plugin, "munge");
}

static void read_authinfo(const char *info)
{
    const char *path = strstr(info, "socket=");

    if (path)
        path += strlen("socket=");
    else
        path = *info == '/' ? info : "";
    snprintf(munge_socket, sizeof(munge_socket), "%.*s", (int)strcspn(path, ","), path);
}

const char *conf_named(void)
{
    const char *path = getenv("SLURM_CONF");

    /* A configless srun has no such variable, and exports the "(null)" that printf gives. */
    return path && strcmp(path, "(null)") != 0 ? path : NULL;
}

static void load(void)
{
    struct sigpipe before;

    if (getenv("SLURM_CONF") && !conf_named())
        unsetenv("SLURM_CONF");
    sigpipe_block(&before); /* a configless client asks slurmctld */
    slurm_conf_init(NULL);
    sigpipe_restore(&before);
    if (COMPAT_PLUGINS_NEED_HIDDEN_SYMBOLS &&
        !(is_munge(slurm_conf.authtype) && is_munge(slurm_conf.cred_type)))
        load_hidden_symbols();
    slurm_init(NULL);
    read_authinfo(slurm_conf.authinfo ? slurm_conf.authinfo : "");
}

void conf_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
}

const char *conf_cluster(void)
{
    conf_load();
    return slurm_conf.cluster_name;
}

const char *conf_munge_socket(void)
{
    conf_load();
    return munge_socket;
}

static bool read_plugstack(struct site *site, const char *pattern, int depth, int *files_read);

static bool read_line(struct site *site, const char *path, char *line, int depth, int *files_read)
{
    char *rest = NULL;

    line[strcspn(line, "#")] = '\0';

    const char *kind = strtok_r(line, " \t", &rest);
    const char *name = kind ? strtok_r(NULL, " \t", &rest) : NULL;

    if (!name)
        return false;
    if (strcasecmp(kind, "include") == 0)
        return depth < INCLUDE_DEPTH_MAX &&
               read_plugstack(site, path_beside(path, name).text, depth + 1, files_read);
    if (strcmp(basename(name), "spank_mesh.so") != 0)
        return false;
    site_set_line(site, rest);
    return true;
}

static bool read_plugstack(struct site *site, const char *pattern, int depth, int *files_read)
{
    bool found = false;
    glob_t files;

    if (glob(pattern, 0, NULL, &files) != 0)
        return false;
    for (size_t i = 0; i < files.gl_pathc && !found && ++*files_read <= INCLUDED_FILES_MAX; i++) {
        char *text = file_read_text(files.gl_pathv[i], PLUGSTACK_MAX, NULL);

        for (char *rest = text; rest && !found;)
            found = read_line(site, files.gl_pathv[i], strsep(&rest, "\n"), depth, files_read);
        free(text);
    }
    globfree(&files);
    return found;
}

bool conf_site(struct site *site)
{
    const char *passed = getenv(ENV_SITE);

    site_init(site);
    if (passed) {
        site_set_line(site, passed);
        return true;
    }
    conf_load();

    char *default_path = slurm_get_extra_conf_path("plugstack.conf");
    const char *base = slurm_conf.slurm_conf ? slurm_conf.slurm_conf : "";
    struct path path = slurm_conf.plugstack ? path_beside(base, slurm_conf.plugstack)
                                            : path_format("%s", default_path);

    slurm_xfree((void **)&default_path);
    return read_plugstack(site, path.text, 0, &(int){0});
}

bool conf_nodes_are_private(void)
{
    conf_load();
    return getuid() != 0 &&
           (slurm_conf.private_data & (PRIVATE_DATA_NODES | PRIVATE_DATA_PARTITIONS));
}

int conf_state(struct path *state, bool create, struct error *error)
{
    struct site site;

    conf_site(&site);
    site_clear(&site);
    return state_directory(state, site.state_dir, conf_cluster(), create, error);
}

int conf_node_address(const char *node, char *address, size_t size, struct error *error)
{
    node_info_msg_t *info = NULL;

    if (RPC(slurm_load_node_single(&info, (char *)node, SHOW_ALL)) != SLURM_SUCCESS)
        return error_set(error, "cannot look up node %s: %s", node, slurm_strerror(errno));

    const char *found = info->record_count > 0 ? info->node_array[0].node_addr : NULL;

    snprintf(address, size, "%s", found ? found : node);
    slurm_free_node_info_msg(info);
    return 0;
}
