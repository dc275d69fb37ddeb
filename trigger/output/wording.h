/* Requests and results in words. What is returned is safe to print, and the caller frees it. */
#pragma once

#include <stddef.h>

#include "common/base/buffer.h"
#include "trigger/net/answer.h"
#include "trigger/net/net.h"
#include "trigger/process/console.h"
#include "trigger/targets/host.h"

/* What is known beyond the outcome: "exit 4; 2 resources changed, 1 failed". May be empty. */
char *wording_detail(const struct answer *answer);
/*
 * The same, with the line of output that most likely says what went wrong; or only the first failed
 * resource and its cause, if there is one. The answer is that of number `host` among `hosts`.
 */
char *wording_cause(const struct answer *answer, const struct hosts *hosts, size_t host);
/* Adds "hosts: outcome: detail", the last part cut to keep the line within `width`. */
void wording_add_line(struct buffer *out, enum output_stream stream, const char *hosts,
                      enum outcome outcome, const char *detail, size_t width);
/* Adds "38 changed, 1 failed". */
void wording_add_counts(struct buffer *out, enum output_stream stream,
                        const size_t counts[OUTCOME_COUNT]);
/* The outcome in place `place` of any listing: good ones first. */
enum outcome wording_order(size_t place);
/* Adds words such as "do service name=nscd op=restart". */
void wording_add_request(struct buffer *out, const struct request *request);
/* Adds " --where os=debian" for each. */
void wording_add_conditions(struct buffer *out, const struct strlist *where);
/* The hosts as ranges, cut to `width`. */
char *wording_hosts(const struct hosts *hosts, size_t width);
/* A warning if the node has an older CRL than `own` from one of the same CAs, or else NULL. */
char *wording_stale_crl(const struct info *info, const struct net_identity *own);
const char *wording_plural(size_t count);
