/* An event in words for people. All that is added is safe to print. */
#pragma once

#include "common/protocol/events.h"
#include "trigger/targets/host.h"

/* "File[/etc/motd] content", "Service[nginx] would restart" or "Exec[migrate] failed". */
void event_text_add_label(struct buffer *out, const struct resource_event *event, bool with_status);
/* "site.pp:14" or "web/manifests/init.pp:3"; nothing if the event has no file. */
void event_text_add_place(struct buffer *out, const struct resource_event *event);
/*
 * The lines that a diff adds and removes, or else the message. Each ends in a newline. In a
 * failure, the name of `host` becomes "<host>", so that like failures fold. `host` may be NULL.
 */
void event_text_add_detail(struct buffer *out, const struct resource_event *event,
                           const struct host *host);
/* For a failure: "Exec[migrate]: table is locked", with the cause early on the line. */
void event_text_add_cause(struct buffer *out, const struct resource_event *event,
                          const struct host *host);
/* "12 changes and 2 restarts pending; 1 failure"; nothing if all counts are zero. */
void event_text_add_counts(struct buffer *out, const struct event_counts *counts);
