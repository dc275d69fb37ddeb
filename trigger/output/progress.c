#include "trigger/output/progress.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/units.h"
#include "trigger/output/lines.h"
#include "trigger/output/wording.h"

/* A job that ends before the first tick never shows a bar. */
#define TICK_MS 200
#define BAR_WIDTH 16
#define SLOWEST_SHOWN 3
#define FAILURES_SHOWN 50
/* Room for the ^C that the terminal echoes, as a line that wraps cannot be erased. */
#define MARGIN 3

struct progress_bar {
    const struct hosts *hosts;
    struct event *tick;
    int64_t began_at_ms;
    int64_t paused_until_ms;
    int64_t *active_since_ms; /* for each host; 0 when it is not active */
    size_t active;
    size_t done;
    size_t bad;
    struct buffer failures; /* since the last tick */
};

static struct span_text whole_seconds(int64_t span_ms)
{
    return units_span(span_ms < SECOND_MS ? SECOND_MS : span_ms - span_ms % SECOND_MS);
}

static void add_figures(const struct progress_bar *progress, struct buffer *line, int64_t now_ms)
{
    size_t total = progress->hosts->count;
    buffer_add_char(line, '[');
    for (size_t i = 0; i < BAR_WIDTH; i++)
        buffer_add_char(line, i < progress->done * BAR_WIDTH / total ? '#' : '-');
    buffer_printf(line, "] %zu/%zu", progress->done, total);
    if (progress->bad)
        buffer_printf(line, "  %zu not ok", progress->bad);
    buffer_printf(line, "  %zu running", progress->active);
    if (!progress->done)
        return;
    int64_t spent_ms = now_ms - progress->began_at_ms + 1;
    double per_second = (double)progress->done * SECOND_MS / (double)spent_ms;
    if (per_second >= 1)
        buffer_printf(line, "  %.*f/s", per_second < 10, per_second);
    else
        buffer_printf(line, "  %.1f/min", per_second * 60);
    int64_t left_ms = spent_ms * (int64_t)(total - progress->done) / (int64_t)progress->done;
    buffer_printf(line, "  %s left", whole_seconds(left_ms).text);
}

static void add_slowest(const struct progress_bar *progress, struct buffer *line, size_t width,
                        int64_t now_ms)
{
    const int64_t *since_ms = progress->active_since_ms;
    size_t slowest[SLOWEST_SHOWN + 1];
    size_t count = 0;
    for (size_t host = 0; host < progress->hosts->count; host++) {
        if (!since_ms[host] || now_ms - since_ms[host] < SECOND_MS)
            continue;
        size_t place = count;
        for (; place && since_ms[slowest[place - 1]] > since_ms[host]; place--)
            slowest[place] = slowest[place - 1];
        slowest[place] = host;
        count += count < SLOWEST_SHOWN;
    }
    for (size_t i = 0; i < count; i++) {
        char *entry =
            xasprintf("%s%s %s", i ? ", " : "slowest: ", progress->hosts->items[slowest[i]].name,
                      whole_seconds(now_ms - since_ms[slowest[i]]).text);
        if (!i || line->length + strlen(entry) <= width)
            buffer_add_text(line, entry);
        free(entry);
    }
}

static void draw(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct progress_bar *progress = context;
    console_flush(OUTPUT_STDERR, &progress->failures);
    int64_t now_ms = clock_steady_ms();
    size_t width = console_width(OUTPUT_STDERR);
    width -= width > MARGIN ? MARGIN : width;
    struct buffer first = {0};
    struct buffer second = {0};
    add_figures(progress, &first, now_ms);
    if (progress->paused_until_ms > now_ms)
        buffer_printf(&second, "next batch in %s",
                      whole_seconds(progress->paused_until_ms - now_ms).text);
    else
        add_slowest(progress, &second, width, now_ms);

    struct buffer footer = {0};
    lines_clip(&footer, first.data, width);
    buffer_add_text(&footer, second.length ? "\n" : "");
    lines_clip(&footer, buffer_text(&second), width);
    console_set_footer(footer.data);
    buffer_free(&footer);
    buffer_free(&second);
    buffer_free(&first);
}

struct progress_bar *progress_new(struct event_base *base, const struct hosts *hosts)
{
    if (!console_is_terminal(OUTPUT_STDERR))
        return NULL;
    struct progress_bar *progress = xcalloc(1, sizeof *progress);
    *progress = (struct progress_bar){
        .hosts = hosts,
        .tick = event_new(base, -1, EV_PERSIST, draw, progress),
        .began_at_ms = clock_steady_ms(),
        .active_since_ms = xcalloc(hosts->count, sizeof *progress->active_since_ms),
    };
    struct timeval span = clock_timeval(TICK_MS);
    event_add(progress->tick, &span);
    return progress;
}

void progress_active(struct progress_bar *progress, size_t host, bool active)
{
    if (!progress || active == (progress->active_since_ms[host] != 0))
        return;
    progress->active_since_ms[host] = active ? clock_steady_ms() : 0;
    progress->active = active ? progress->active + 1 : progress->active - 1;
}

void progress_paused(struct progress_bar *progress, int64_t until_ms)
{
    if (progress)
        progress->paused_until_ms = until_ms;
}

void progress_answer(struct progress_bar *progress, size_t host, const struct answer *answer)
{
    if (!progress)
        return;
    progress_active(progress, host, false);
    progress->done++;
    if (outcome_kind(answer->result.outcome) == OUTCOME_KIND_GOOD ||
        answer->result.outcome == OUTCOME_SKIPPED)
        return;
    if (++progress->bad == FAILURES_SHOWN + 1)
        buffer_add_text(&progress->failures, "(the summary will have the rest)\n");
    if (progress->bad > FAILURES_SHOWN)
        return;
    char *cause = wording_cause(answer, progress->hosts, host);
    wording_add_line(&progress->failures, OUTPUT_STDERR, progress->hosts->items[host].name,
                     answer->result.outcome, cause, console_width(OUTPUT_STDERR));
    free(cause);
}

void progress_hide(struct progress_bar *progress)
{
    if (!progress)
        return;
    console_flush(OUTPUT_STDERR, &progress->failures);
    console_set_footer("");
}

void progress_free(struct progress_bar *progress)
{
    if (!progress)
        return;
    console_set_footer("");
    event_free(progress->tick);
    buffer_free(&progress->failures);
    free(progress->active_since_ms);
    free(progress);
}
