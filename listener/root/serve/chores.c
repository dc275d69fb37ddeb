#include "listener/root/serve/chores.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/protocol/wire.h"
#include "listener/root/keeper/detach.h"
#include "listener/root/serve/facts.h"
#include "listener/root/serve/queue.h"
#include "listener/root/serve/site_facts.h"
#include "listener/root/serve/warden.h"
#include "listener/root/store/prune.h"

#define SURVEYS_MAX 64
#define SURVEY_TIMEOUT_MS (SITE_FACTS_TIMEOUT_MS + 5 * SECOND_MS)
#define PRUNE_EVERY_MS HOUR_MS

/* It lasts as long as its child, even when nobody waits any more: stuck ones count too. */
struct survey {
    LIST_ENTRY(survey) link;
    struct event *event;
    struct buffer reply;
    void (*done)(void *context, json_t *facts);
    void *context;
};

static LIST_HEAD(, survey) surveys;
static size_t survey_count;

static struct {
    pid_t pid;
    int64_t last_ms;
    int64_t growth;
} pruning;

static void answer(struct survey *survey, json_t *facts)
{
    void (*done)(void *, json_t *) = survey->done;
    survey->done = NULL;
    if (done)
        done(survey->context, facts);
    else
        json_decref(facts);
}

static void free_survey(struct survey *survey)
{
    LIST_REMOVE(survey, link);
    survey_count--;
    int fd = event_get_fd(survey->event);
    event_free(survey->event);
    close(fd);
    buffer_free(&survey->reply);
    free(survey);
}

static void on_survey(evutil_socket_t fd, short what, void *context)
{
    struct survey *survey = context;
    if (what & EV_TIMEOUT) {
        answer(survey, NULL);
        return;
    }
    char chunk[4096];
    ssize_t got = read(fd, chunk, sizeof chunk);
    if (got > 0) {
        buffer_add(&survey->reply, chunk, (size_t)got);
        return;
    }
    struct error error;
    answer(survey, wire_parse(buffer_text(&survey->reply), survey->reply.length, &error));
    free_survey(survey);
    warden_stir();
}

struct survey *chores_survey(bool with_site_facts, void (*done)(void *context, json_t *facts),
                             void *context)
{
    int ends[2];
    if (survey_count == SURVEYS_MAX || pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    pid_t pid = detach_fork(NAME_CHORE, &ends[1], 1);
    if (pid == 0) {
        struct buffer reply = {0};
        wire_format(&reply, facts_gather(with_site_facts));
        _exit(!file_write_all(ends[1], reply.data, reply.length));
    }
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return NULL;
    }
    struct survey *survey = xcalloc(1, sizeof *survey);
    *survey = (struct survey){.done = done, .context = context};
    survey->event = event_new(warden_loop(), ends[0], EV_READ | EV_PERSIST, on_survey, survey);
    warden_arm(survey->event, SURVEY_TIMEOUT_MS);
    LIST_INSERT_HEAD(&surveys, survey, link);
    survey_count++;
    return survey;
}

void chores_abandon(struct survey *survey)
{
    survey->done = NULL;
}

void chores_charge(int64_t bytes)
{
    pruning.growth += prune_weight(bytes);
}

/* Only after a job, never on a timer: a store that does not grow can wait. */
void chores_start(void)
{
    const struct config *config = warden_config();
    int64_t every_ms = config->keep_for_ms < PRUNE_EVERY_MS ? config->keep_for_ms : PRUNE_EVERY_MS;
    bool overdue = !pruning.last_ms || clock_steady_ms() - pruning.last_ms >= every_ms;
    if (pruning.pid > 0 || !pruning.growth || !(overdue || pruning.growth >= config->keep_size / 4))
        return;
    pruning.last_ms = clock_steady_ms();
    pruning.growth = 0;
    pruning.pid = detach_fork(NAME_CHORE, NULL, 0);
    if (pruning.pid == 0) {
        struct strlist in_use = {0};
        queue_list_runs(&in_use);
        prune_store(config->keep_for_ms, config->keep_size, &in_use);
        _exit(0);
    }
}

void chores_child_ended(pid_t pid)
{
    if (pid != pruning.pid)
        return;
    pruning.pid = 0;
    warden_stir();
}

bool chores_pending(void)
{
    return pruning.pid > 0 || survey_count;
}

void chores_stop(void)
{
    for (struct survey *survey = LIST_FIRST(&surveys), *next; survey; survey = next) {
        next = LIST_NEXT(survey, link);
        free_survey(survey);
    }
}
