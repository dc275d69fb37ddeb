/* rouse.conf (docs/tool.md). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/base/strlist.h"
#include "common/config/broker_settings.h"
#include "common/config/puppet.h"
#include "common/config/tls_paths.h"
#include "trigger/cli/flags.h"

struct config {
    char *file; /* NULL when there is none */
    struct tls_paths tls;
    struct broker_settings broker;
    struct puppet_settings puppet;
    struct strlist inventory;
    int64_t inventory_timeout_ms;
    int64_t inventory_cache_ms;
    char *query_program;
    int64_t port;
    char *domain;
    char *state_dir; /* NULL only for a user without a home */
    int64_t keep_for_ms;
    int64_t session_lifetime_ms;
    int64_t workers;
    char *defaults[FLAG_COUNT];
};

/* `file` is that of -c, or NULL. Free the result either way. */
bool config_load(struct config *config, const char *file, struct error *error);
/* Gives each TLS file that was left out the admin's own, or else the Puppet agent's. */
bool config_complete_tls(struct config *config, struct error *error);
/* Gives each the admin's own, whether or not that exists yet. */
bool config_choose_own_tls(struct config *config, struct error *error);
void config_free(struct config *config);
