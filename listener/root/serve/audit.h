/* The audit log: a JSON line for each decision and each result, in a file and to syslog. */
#pragma once

#include "listener/root/serve/call.h"
#include "listener/root/store/job.h"

/* `reply` is NULL when the request goes ahead. False if no file took the line. */
bool audit_decision(const struct call *call, const json_t *reply);
void audit_result(const struct job *job, const json_t *result);
void audit_untrusted(const struct caller *caller, const char *cause);
