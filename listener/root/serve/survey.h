/* Has a child gather the facts, since that can block on a sick node. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "listener/root/serve/facts.h"

/* Start from {0}. */
struct surveys {
    LIST_HEAD(, survey) list;
    size_t count;
};

struct survey_order {
    const struct config *config;
    const struct ledger *ledger;
    const struct queue *queue;
    bool with_site_facts;
    /* Called once, later. It takes over the facts, which are NULL if they did not come in time. */
    void (*done)(void *context, struct facts *facts);
    void *context;
};

/* False if there are too many, or no process can be had. */
bool survey_start(struct surveys *surveys, struct event_base *loop,
                  const struct survey_order *order);
/* Calls nobody. */
void surveys_free(struct surveys *surveys);
