/* roused.conf, with its actions.d and the stock actions that it enables; and the ACL it names. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/config/puppet.h"
#include "listener/root/config/action_section.h"
#include "listener/root/config/fronts_settings.h"
#include "listener/root/policy/policy.h"

/* The exit status for a configuration that cannot be used. */
#define EXIT_BROKEN 2

/* The keys are described in docs/configuration.md. All paths are absolute. */
struct config {
    char *file;
    struct policy policy; /* it owns the ACL, which is loaded apart */
    struct fronts_settings fronts;
    struct puppet_settings puppet_settings;
    struct puppet puppet;
    struct strlist stock_actions;
    char *acl;
    char *audit_log;
    char *syslog;
    char *stock_dir;
    char *facts_dir;
    char *metrics_file;
    int64_t keep_for_ms;
    int64_t keep_size;
    int64_t idle_exit_ms;
    struct strlist left_out; /* what is wrong with each such file in actions.d */
    int sharers;
};

/* Even if it fails, adds to `sources` each file and directory that could change the result. */
struct config *config_load(const char *path, struct strlist *sources, struct error *error);
/* Likewise, but leaves out the broken files in actions.d: for when there is no last good one. */
struct config *config_salvage(const char *path, struct strlist *sources, struct error *error);
/* Adds the actions in one file, which may hold nothing else. */
bool config_add_actions(struct config *config, const struct ini *ini, struct error *error);
struct config *config_new(const char *path);
/* Keeps it for one more config_free(), as for a worker that may outlast a reload. */
struct config *config_share(struct config *config);
void config_free(struct config *config);

/* NULL if it is broken, or if anyone but root could have changed it. */
struct acl *config_load_acl(const struct config *config, struct error *error);
/* The agent, if an action uses the Puppet engine. Otherwise its locks are none of our business. */
const struct puppet *config_engine(const struct config *config);
/* False if the agent's locks are only a guess, so that a hold might not keep its runs out. */
bool config_knows_locks(const struct config *config, struct error *error);
