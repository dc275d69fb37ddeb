/* Requests (docs/protocol.md), made from the command line. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "trigger/cli/options.h"

/* A new request for that operation, with --reason, --where and --dry-run. */
json_t *request_new(const char *operation, const struct options *options);
/* Sets a list of strings, unless it is empty. */
void request_set_list(json_t *request, const char *key, const struct strlist *list);
/* Whether a word is "name=value". No target looks like that. */
bool request_is_parameter(const char *word);
bool request_add_parameter(json_t *request, const char *word, struct error *error);
/* Adds the parameters that Puppet's flags stand for. */
void request_add_puppet_flags(json_t *request, const struct options *options);
/* Whether it asks for the job's end, which it does unless it says otherwise. */
bool request_waits(const json_t *request);
/* Refuses what no node would read to its end. */
bool request_check(const json_t *request, struct error *error);
/* Adds words such as "do service name=nscd op=restart", safe to print. */
void request_describe(struct buffer *out, const json_t *request);
