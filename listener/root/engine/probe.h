/*
 * Looks at the locks that others take, and at Puppet's files, on a worker: they may be on a disk
 * that has stalled. What it finds holds only for the moment when it is delivered.
 */
#pragma once

#include <event2/event.h>

#include "listener/root/config/config.h"
#include "listener/root/jobs/queue.h"

struct sighting {
    struct config *config; /* that it was taken under */
    bool under_hold;
    bool stalled;   /* then nothing below is known */
    char *disabled; /* the message, if someone else has disabled the agent */
    bool disabled_by_us;
    bool others_running;
    enum outcome last_outcome; /* of Puppet's last run, whoever started it */
    int64_t last_ended_at;
    struct lock_sighting {
        int kind; /* as in struct obstacle */
        char *text;
    } * locks; /* one for each action */
};

struct probe_handler {
    void (*on_sighting)(void *context, const struct sighting *sighting);
    void (*on_enabled)(void *context);
    /* Puppet has ended a run, which a look should see before a noop run overwrites its files. */
    void (*on_puppet_run)(void *context);
};

struct probe *probe_new(struct event_base *loop, const struct probe_handler *handler,
                        void *context);
/* Blocks until what was asked is answered. */
void probe_finish(struct probe *probe);
void probe_free(struct probe *probe);

/* Whether there is anything to look at, for one action or, with NULL, for the node's status. */
bool probe_is_needed(const struct config *config, const struct action *action);
/* Starts one, unless one is under way. Returns whether it did. */
bool probe_start(struct probe *probe, struct config *config, bool under_hold);
/* Removes Puppet's disable file if a hold of ours wrote it. on_enabled follows. */
void probe_enable_agent(struct probe *probe, struct config *config);

struct obstacle sighting_obstacle(const struct sighting *sighting, const struct action *action);
