/* The Prometheus textfile. */
#pragma once

#include "listener/root/config/config.h"
#include "listener/root/fronts/fronts.h"
#include "listener/root/jobs/queue.h"
#include "listener/root/store/ledger.h"
#include "listener/root/system/worker.h"

struct metrics {
    const struct config *config;
    const struct ledger *ledger;
    const struct queue *queue;
    const struct identity *identity;
    const struct broker_info *broker; /* NULL if there is none */
    bool config_ok;
};

/* Has the worker write them. Does nothing without a metrics_file. */
void metrics_write(const struct metrics *metrics, struct worker *worker);
