/* Finds the events in Puppet's last_run_report.yaml, which is distrusted and may be huge. */
#pragma once

#include "listener/events/list.h"

/* A report that is damaged, or not of `job`, gives only a problem. */
void puppet_read_report(struct event_list *list, struct source source, const char *job);
