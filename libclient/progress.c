#include "libclient/progress.h"

#include "common/clock.h"
#include "common/util.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define BAR_CELLS 24
#define ERASE_LINE "\r\033[K"

void progress_init(struct progress *progress, bool wanted)
{
    *progress =
        (struct progress){.enabled = wanted && isatty(STDERR_FILENO), .started_ns = clock_now_ns()};
    progress->shares_terminal = progress->enabled && isatty(STDOUT_FILENO);
}

static void write_duration(FILE *line, double seconds)
{
    const unsigned long whole = (unsigned long)MIN(seconds + 0.5, 1e9);
    if (whole >= 3600)
        fprintf(line, "%lu:%02lu:%02lu", whole / 3600, whole / 60 % 60, whole % 60);
    else
        fprintf(line, "%lu:%02lu", whole / 60, whole % 60);
}

static void write_line(FILE *line, struct tally tally, double seconds)
{
    const uint64_t answered = tally.done + tally.failed;
    const double rate = (double)answered / seconds;
    const bool bounded = tally.total > 0 && answered <= tally.total;
    if (bounded) {
        const double part = (double)answered / (double)tally.total;
        fputc('[', line);
        for (int cell = 0; cell < BAR_CELLS; cell++)
            fputc(cell + 1 <= part * BAR_CELLS ? '#' : '-', line);
        fprintf(line, "] %3d%% %llu/%llu", (int)(100 * part), (unsigned long long)answered,
                (unsigned long long)tally.total);
    } else {
        fprintf(line, "%llu done", (unsigned long long)tally.done);
    }
    if (tally.failed)
        fprintf(line, ", %llu failed", (unsigned long long)tally.failed);
    fprintf(line, ", %.*f/s, ", rate < 100 ? 1 : 0, rate);
    const bool estimate = bounded && answered > 0 && answered < tally.total;
    write_duration(line, estimate ? (double)(tally.total - answered) / rate : seconds);
    fputs(estimate ? " left" : "", line);
}

void progress_describe(char text[PROGRESS_TEXT_BYTES], struct tally tally, double seconds)
{
    memset(text, 0, PROGRESS_TEXT_BYTES);
    FILE *line = fmemopen(text, PROGRESS_TEXT_BYTES - 1, "w");
    if (!line)
        return;
    write_line(line, tally, seconds);
    fclose(line);
}

static void draw(struct progress *progress, struct tally tally, uint64_t now_ns)
{
    char text[PROGRESS_TEXT_BYTES];
    progress_describe(text, tally, (double)(now_ns - progress->started_ns) / SECOND_NS);
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    fprintf(stderr, ERASE_LINE "%.*s", size.ws_col ? size.ws_col - 1 : 79, text);
    progress->shown = true;
    progress->drawn_ns = now_ns;
}

void progress_update(struct progress *progress, struct tally tally)
{
    if (!progress->enabled)
        return;
    const uint64_t now_ns = clock_now_ns();
    if (now_ns - MAX(progress->started_ns, progress->drawn_ns) >= PROGRESS_PERIOD_MS * MS_NS / 2)
        draw(progress, tally, now_ns);
}

void progress_hide(struct progress *progress)
{
    if (progress->shown)
        fputs(ERASE_LINE, stderr);
    progress->shown = false;
}

void progress_finish(struct progress *progress, struct tally tally)
{
    if (!progress->drawn_ns)
        return;
    draw(progress, tally, clock_now_ns());
    fputc('\n', stderr);
}
