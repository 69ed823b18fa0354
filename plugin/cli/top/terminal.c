/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/top/terminal.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/file.h"

/* The alternate screen, a hidden cursor and no wrapping; and the reverse. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[0m\033[?7h\033[?25h\033[?1049l"
#define CLEAR_LINE "\033[%u;1H\033[2K"
#define SCREEN_SIZE_MAX 1000

static struct termios saved;
static bool has_keys;

bool terminal_is_usable(void)
{
    const char *kind = getenv("TERM");

    return isatty(STDOUT_FILENO) && kind && *kind && strcmp(kind, "dumb") != 0;
}

static uint32_t dimension(unsigned known, const char *variable, int64_t fallback)
{
    const char *text = getenv(variable);

    if (known)
        return known < SCREEN_SIZE_MAX ? known : SCREEN_SIZE_MAX;
    if (text)
        count_parse(text, 1, SCREEN_SIZE_MAX, &fallback, NULL);
    return (uint32_t)fallback;
}

struct screen_size terminal_size(void)
{
    struct winsize size = {0};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct screen_size){dimension(size.ws_col, "COLUMNS", 100),
                                dimension(size.ws_row, "LINES", 40)};
}

static void enter(void)
{
    struct termios modes = saved;

    modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    modes.c_cc[VMIN] = 1;
    modes.c_cc[VTIME] = 0;
    if (has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    file_write_all(STDOUT_FILENO, ENTER, strlen(ENTER));
}

static void leave(void)
{
    file_write_all(STDOUT_FILENO, LEAVE, strlen(LEAVE));
    if (has_keys)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &saved);
}

/* The handler restores the terminal itself, since the main loop may be blocked on a controller.
 * raise returns only if the signal stopped the process, and it has been continued. */
static void on_signal(int number)
{
    struct sigaction ours;
    int cause = errno;

    leave();
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
    raise(number);
    sigaction(number, &ours, NULL);
    enter();
    errno = cause;
}

static void on_resize(int number)
{
}

static void catch_signal(int number, void (*handler)(int))
{
    struct sigaction before;

    if (sigaction(number, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
        sigaction(number,
                  &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART | SA_NODEFER},
                  NULL);
}

void terminal_open(void)
{
    static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGILL,  SIGABRT, SIGBUS,
                                  SIGFPE,  SIGUSR1, SIGSEGV, SIGUSR2, SIGPIPE, SIGALRM,
                                  SIGTERM, SIGXCPU, SIGXFSZ, SIGTSTP};

    /* In the background this blocks until `fg`, so that we do not save the shell's own modes. */
    tcdrain(STDIN_FILENO);
    has_keys = tcgetattr(STDIN_FILENO, &saved) == 0;
    for (size_t i = 0; i < sizeof(signals) / sizeof(*signals); i++)
        catch_signal(signals[i], on_signal);
    catch_signal(SIGWINCH, on_resize);
    atexit(leave);
    enter();
}

bool terminal_show(const char *lines, const char *footer)
{
    uint32_t height = terminal_size().height;
    struct text screen = {0};

    for (uint32_t row = 1; row <= height; row++) {
        const char *line = row == height ? footer : lines;
        int length = (int)strcspn(line, "\n");

        text_add(&screen, CLEAR_LINE "%.*s", row, length, line);
        if (row < height)
            lines += length + (lines[length] == '\n');
    }

    bool shown = file_write_all(STDOUT_FILENO, screen.data, screen.length) == 0;

    text_clear(&screen);
    return shown;
}

int terminal_key(int64_t deadline)
{
    struct pollfd keys = {has_keys ? STDIN_FILENO : -1, POLLIN, 0};
    unsigned char key = 0;

    if (poll(&keys, 1, clock_poll_timeout(deadline)) > 0 && read(STDIN_FILENO, &key, 1) <= 0)
        has_keys = false;
    return key;
}
