/*
 * Merges the audit logs of many nodes into one entry for each job, in time order. Each node's lines
 * are distrusted, and may come in any order and more than once.
 */
#pragma once

#include "common/protocol/log_entry.h"
#include "trigger/targets/host.h"

/* Borrows `hosts`. */
struct timeline *timeline_new(const struct hosts *hosts);
/* False if there is no room for it. The entry has a time, a caller and an op. */
bool timeline_add(struct timeline *timeline, size_t host, const struct log_entry *entry);
/* On stdout: for people, or a JSON line for each host of each entry. Returns how many entries. */
size_t timeline_print(struct timeline *timeline, bool json);
void timeline_free(struct timeline *timeline);
