#include "listener/root/serve/survey.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/protocol/wire.h"
#include "listener/root/serve/site_facts.h"
#include "listener/root/system/detach.h"

#define SURVEYS_MAX 64
#define SURVEY_TIMEOUT_MS (SITE_FACTS_TIMEOUT_MS + 5 * SECOND_MS)

/* It lasts as long as its child, even when nobody waits any more: stuck ones count too. */
struct survey {
    LIST_ENTRY(survey) link;
    struct surveys *all;
    struct event *event;
    struct buffer reply;
    void (*done)(void *context, struct facts *facts); /* NULL once called */
    void *context;
};

static const struct field facts_fields[] = {
    {"values", FIELD(struct facts, values), .type = FIELD_MAP},
    {"problems", FIELD(struct facts, problems), .type = FIELD_TEXT},
    {0},
};

static void free_survey(struct survey *survey)
{
    LIST_REMOVE(survey, link);
    survey->all->count--;
    int fd = event_get_fd(survey->event);
    event_free(survey->event);
    close(fd);
    buffer_free(&survey->reply);
    free(survey);
}

static struct facts *parse_reply(const struct buffer *reply)
{
    struct error ignored;
    json_t *line = wire_parse(buffer_text(reply), reply->length, &ignored);
    if (!line)
        return NULL;
    struct facts *facts = xcalloc(1, sizeof *facts);
    schema_read(facts_fields, VARIANT_ALL, line, facts);
    json_decref(line);
    return facts;
}

static void on_event(evutil_socket_t fd, short what, void *context)
{
    struct survey *survey = context;
    char chunk[4096];
    ssize_t got = what & EV_READ ? read(fd, chunk, sizeof chunk) : 0;
    if (got > 0) {
        buffer_add(&survey->reply, chunk, (size_t)got);
        return;
    }
    if (survey->done)
        survey->done(survey->context, what & EV_READ ? parse_reply(&survey->reply) : NULL);
    survey->done = NULL;
    if (what & EV_READ)
        free_survey(survey);
}

static _Noreturn void gather_and_report(const struct survey_order *order, int fd)
{
    struct facts facts =
        facts_gather(order->config, order->ledger, order->queue, order->with_site_facts);
    json_t *line = json_object();
    schema_write(facts_fields, VARIANT_ALL, &facts, line);
    struct buffer reply = {0};
    wire_format(&reply, line);
    _exit(!file_write_all(fd, reply.data, reply.length));
}

bool survey_start(struct surveys *surveys, struct event_base *loop,
                  const struct survey_order *order)
{
    int ends[2];
    if (surveys->count == SURVEYS_MAX || pipe2(ends, O_CLOEXEC) != 0)
        return false;
    pid_t pid = detach_fork(NAME_CHORE, &ends[1], 1);
    if (pid == 0)
        gather_and_report(order, ends[1]);
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return false;
    }
    struct survey *survey = xcalloc(1, sizeof *survey);
    *survey = (struct survey){.all = surveys, .done = order->done, .context = order->context};
    survey->event = event_new(loop, ends[0], EV_READ | EV_PERSIST, on_event, survey);
    struct timeval timeout = clock_timeval(SURVEY_TIMEOUT_MS);
    event_add(survey->event, &timeout);
    LIST_INSERT_HEAD(&surveys->list, survey, link);
    surveys->count++;
    return true;
}

void surveys_free(struct surveys *surveys)
{
    for (struct survey *survey = LIST_FIRST(&surveys->list), *next; survey; survey = next) {
        next = LIST_NEXT(survey, link);
        free_survey(survey);
    }
}
