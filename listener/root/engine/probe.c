#include "listener/root/engine/probe.h"

#include <poll.h>
#include <stdlib.h>

#include "listener/root/config/watch.h"
#include "listener/root/engine/agent.h"
#include "listener/root/engine/locks.h"
#include "listener/root/system/worker.h"

#define STALL_MS 700
#define SHORTAGE_RETRY_MS 100

struct probe {
    struct worker *worker;
    const struct probe_handler *handler;
    void *context;
    bool is_busy;
    struct event_base *loop;
    struct watch *watch; /* of Puppet's last run, from the first probe on */
    size_t watch_users;  /* looks that the worker may still be at */
};

struct probing {
    struct task task;
    struct probe *probe;
    struct sighting sighting;
    struct watch *watch; /* may be NULL */
};

bool probe_is_needed(const struct config *config, const struct action *action)
{
    struct locks locks = action ? locks_for(config, action, false) : locks_for_hold(config);
    return locks.puppet || locks.file_count;
}

static struct lock_sighting look_at_locks(const struct sighting *sighting,
                                          const struct action *action, enum agent_state agent)
{
    if (action->engine && agent == AGENT_UNKNOWN)
        return (struct lock_sighting){OBSTACLE_LOCKED, xstrdup("a free descriptor")};
    struct error why;
    struct locks locks =
        locks_for(sighting->config, action, action->exclusive && sighting->under_hold);
    enum lock_state state = locks_probe(&locks, &why);
    if (state == LOCKS_FREE)
        return (struct lock_sighting){OBSTACLE_NONE, NULL};
    return (struct lock_sighting){state == LOCKS_BUSY ? OBSTACLE_LOCKED : OBSTACLE_BROKEN,
                                  xstrdup(why.text)};
}

static void run_probing(struct task *task)
{
    struct sighting *sighting = &((struct probing *)task)->sighting;
    const struct config *config = sighting->config;
    const struct puppet *puppet = config_engine(config);
    struct error why;
    enum agent_state agent =
        puppet ? agent_state(puppet, config->fronts.state_dir, &why) : AGENT_ENABLED;
    sighting->disabled_by_us = agent == AGENT_HELD;
    if (agent == AGENT_DISABLED)
        sighting->disabled = xstrdup(why.text);
    if (puppet) {
        struct strlist paths = {0};
        strlist_add(&paths, puppet->summary);
        strlist_add(&paths, puppet->report);
        watch_files(((struct probing *)task)->watch, &paths);
        sighting->last_outcome = agent_last_outcome(puppet, &sighting->last_ended_at);
    }
    struct locks locks = locks_for_hold(config);
    sighting->others_running = locks_probe(&locks, &why) == LOCKS_BUSY;
    sighting->locks = xcalloc(config->policy.action_count, sizeof *sighting->locks);
    for (size_t i = 0; i < config->policy.action_count; i++)
        sighting->locks[i] = look_at_locks(sighting, &config->policy.actions[i], agent);
}

static void finish_probing(struct task *task, enum task_end end)
{
    struct probing *probing = (struct probing *)task;
    struct sighting stalled = {probing->sighting.config, probing->sighting.under_hold,
                               .stalled = true};
    probing->probe->is_busy = false;
    probing->probe->handler->on_sighting(probing->probe->context,
                                         end == TASK_DONE ? &probing->sighting : &stalled);
}

static void free_probing(struct task *task)
{
    struct probing *probing = (struct probing *)task;
    struct sighting *sighting = &probing->sighting;
    if (probing->watch && !--probing->probe->watch_users)
        watch_resume(probing->watch);
    for (size_t i = 0; sighting->locks && i < sighting->config->policy.action_count; i++)
        free(sighting->locks[i].text);
    free(sighting->locks);
    free(sighting->disabled);
    config_free(sighting->config);
    free(task);
}

bool probe_start(struct probe *probe, struct config *config, bool under_hold)
{
    if (probe->is_busy)
        return false;
    probe->is_busy = true;
    struct probing *probing = xcalloc(1, sizeof *probing);
    *probing = (struct probing){{run_probing, finish_probing, .release = free_probing},
                                probe,
                                .sighting = {config_share(config), .under_hold = under_hold}};
    if (config_engine(config)) {
        if (!probe->watch)
            probe->watch = watch_new(probe->loop, probe->handler->on_puppet_run, probe->context);
        watch_pause(probing->watch = probe->watch);
        probe->watch_users++;
    }
    worker_add(probe->worker, &probing->task);
    return true;
}

struct obstacle sighting_obstacle(const struct sighting *sighting, const struct action *action)
{
    if (sighting->stalled)
        return (struct obstacle){OBSTACLE_LOCKED, "the disk that the locks are on"};
    if (action->engine && sighting->disabled)
        return (struct obstacle){OBSTACLE_DISABLED, sighting->disabled};
    const struct lock_sighting *lock = &sighting->locks[action - sighting->config->policy.actions];
    return (struct obstacle){lock->kind, lock->text};
}

static void run_enabling(struct task *task)
{
    const struct config *config = ((struct probing *)task)->sighting.config;
    while (!agent_enable(config_engine(config), config->fronts.state_dir, true))
        poll(NULL, 0, SHORTAGE_RETRY_MS);
}

/* Not when it is overdue: a new hold must wait until this can no longer remove its file. */
static void free_enabling(struct task *task)
{
    struct probe *probe = ((struct probing *)task)->probe;
    free_probing(task);
    probe->handler->on_enabled(probe->context);
}

void probe_enable_agent(struct probe *probe, struct config *config)
{
    struct probing *probing = xcalloc(1, sizeof *probing);
    *probing = (struct probing){{run_enabling, NULL, free_enabling, .outlasts_stall = true},
                                probe,
                                .sighting = {.config = config_share(config)}};
    worker_add(probe->worker, &probing->task);
}

struct probe *probe_new(struct event_base *loop, const struct probe_handler *handler, void *context)
{
    struct probe *probe = xcalloc(1, sizeof *probe);
    *probe = (struct probe){worker_new(loop, STALL_MS, NULL, NULL), handler, .context = context,
                            .loop = loop};
    return probe;
}

void probe_finish(struct probe *probe)
{
    worker_finish(probe->worker);
}

void probe_free(struct probe *probe)
{
    worker_free(probe->worker);
    if (probe->watch && !probe->watch_users)
        watch_free(probe->watch);
    free(probe);
}
