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
#define EXTENT_MAX 1000

static struct termios saved;
static bool has_keys;

bool terminal_is_usable(void)
{
    const char *kind = getenv("TERM");

    return isatty(STDOUT_FILENO) && kind && *kind && strcmp(kind, "dumb") != 0;
}

static uint32_t measure(unsigned known, const char *variable, int64_t fallback)
{
    const char *text = getenv(variable);

    if (known)
        return known < EXTENT_MAX ? known : EXTENT_MAX;
    if (text)
        count_parse(text, 1, EXTENT_MAX, &fallback, NULL);
    return (uint32_t)fallback;
}

struct extent terminal_extent(void)
{
    struct winsize size = {0};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct extent){measure(size.ws_col, "COLUMNS", 100), measure(size.ws_row, "LINES", 40)};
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

/* It does the work itself, as the program may be waiting for a controller that does not answer.
 * raise returns only if the signal stopped us, and we have been continued. */
static void step_aside(int number)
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

static void wake(int number)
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

void terminal_take(void)
{
    static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGILL,  SIGABRT, SIGBUS,
                                  SIGFPE,  SIGUSR1, SIGSEGV, SIGUSR2, SIGPIPE, SIGALRM,
                                  SIGTERM, SIGXCPU, SIGXFSZ, SIGTSTP};

    /* In the background this stops us until `fg`, so that the modes saved are not the shell's own.
     */
    tcdrain(STDIN_FILENO);
    has_keys = tcgetattr(STDIN_FILENO, &saved) == 0;
    for (size_t i = 0; i < sizeof(signals) / sizeof(*signals); i++)
        catch_signal(signals[i], step_aside);
    catch_signal(SIGWINCH, wake);
    atexit(leave);
    enter();
}

bool terminal_show(const char *lines, const char *footer)
{
    uint32_t height = terminal_extent().height;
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
