/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Fuzzes the plugin's input other than its options. Each line is a variable of a step, as
 * slurmstepd sees it; or an argument of srun, if the first line is "srun". SPANK is stubbed. */
#include <assert.h>
#include <sanitizer/lsan_interface.h>
#include <sched.h>
#include <setjmp.h>

#define sched_setaffinity(pid, size, mask) 0
#pragma GCC diagnostic ignored "-Wshadow"

/* NOLINTBEGIN(bugprone-suspicious-include): they are in no library */
#include "plugin/spank/binding.c"
#include "plugin/spank/hetjob.c"
#include "plugin/spank/launcher.c"
#include "plugin/spank/rank_env.c"
#include "plugin/spank/srun_argv.c"
/* NOLINTEND(bugprone-suspicious-include) */

#define LINES_MAX 32

static char *lines[LINES_MAX + 1];
static jmp_buf refusal;

static char **find_variable(const char *name)
{
    size_t length = strlen(name);
    char **line = lines;

    while (*line && (strncmp(*line, name, length) != 0 || (*line)[length] != '='))
        line++;
    return line;
}

spank_context_t spank_context(void)
{
    return S_CTX_LOCAL;
}

spank_err_t spank_get_item(spank_t spank, spank_item_t item, ...)
{
    va_list args;

    va_start(args, item);

    void *value = va_arg(args, void *);

    va_end(args);
    if (item == S_JOB_ENV)
        *(char ***)value = lines;
    else if (item == S_JOB_NCPUS)
        *(uint16_t *)value = 4;
    else if (item == S_JOB_ALLOC_CORES)
        *(const char **)value = "0-1";
    else
        *(uint32_t *)value = 4;
    return ESPANK_SUCCESS;
}

spank_err_t spank_getenv(spank_t spank, const char *var, char *buf, int len)
{
    const char *line = *find_variable(var);

    if (!line)
        return ESPANK_ENV_NOEXIST;
    return snprintf(buf, (size_t)len, "%s", line + strlen(var) + 1) < len ? ESPANK_SUCCESS
                                                                          : ESPANK_NOSPACE;
}

spank_err_t spank_setenv(spank_t spank, const char *var, const char *val, int overwrite)
{
    assert(strlen(var) > 0 && strlen(val) < (1 << 28));
    return ESPANK_SUCCESS;
}

spank_err_t spank_unsetenv(spank_t spank, const char *var)
{
    for (char **line = find_variable(var); *line; line++)
        line[0] = line[1];
    return ESPANK_SUCCESS;
}

void slurm_error(const char *format, ...)
{
}

void options_refuse(const char *format, ...)
{
    longjmp(refusal, 1);
}

static void run_step(void)
{
    struct board *board = calloc(1, board_size(1));
    struct het_component component = hetjob_find_component(NULL, "n1");
    struct settings settings = {0};

    board->size = component.mesh_size;
    board->slots[0].rank = component.first_rank + 1;
    settings_set(&settings, SETTING_SHAPE, "dp=2,tp=-1", ORIGIN_FLAG, NULL);
    settings_set(&settings, SETTING_ENV, "torch", ORIGIN_FLAG, NULL);
    rank_env_set_for_step(NULL, board, &settings);
    launcher_set_variables(NULL);
    binding_apply(NULL, board->slots[0].rank);
    rank_env_set_for_rank(NULL, board, &settings, 0, true);
    settings_clear(&settings);
    free(board);
}

/* Where getopt would stop in the next component. */
static int end_of_options(int line_count)
{
    int end = 1;

    while (hetjob.start + end < line_count && *lines[hetjob.start + end] == '-')
        end++;
    return end;
}

static void run_command(int line_count)
{
    save_arguments(line_count, lines);
    optind = end_of_options(line_count);
    launcher_init();
    assert(guess_script() <= line_count);
    script_is_on_stdin("sbatch");
    srun_argv_find("ntasks", 'n');

    __lsan_disable(); /* options_refuse exits srun without freeing */
    if (setjmp(refusal) == 0) {
        for (int pass = 0; pass < HETJOB_COMPONENTS_MAX && hetjob_collect(false); pass++)
            optind = end_of_options(line_count);
    }
    __lsan_enable();
    text_clear(&hetjob.words);
    text_clear(&hetjob.roles);
    rankset_clear(&hetjob.groups);
    memset(&hetjob, 0, sizeof(hetjob));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    int line_count = 0;

    for (char *rest = text; rest && line_count < LINES_MAX;)
        lines[line_count++] = strsep(&rest, "\n");
    lines[line_count] = NULL;
    if (line_count > 0 && strcmp(lines[0], "srun") == 0)
        run_command(line_count);
    else
        run_step();
    free(text);
    return 0;
}
