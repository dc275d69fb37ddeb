/*
 * Where this machine's Puppet or OpenVox agent keeps its files. It reads puppet.conf itself:
 * asking Puppet takes seconds and needs Ruby and DNS.
 */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"
#include "common/config/settings.h"

/* The [puppet] section. NULL means "look in the usual places". */
struct puppet_settings {
    char *program;
    char *confdir;
};
extern const struct setting puppet_settings_table[];

/* The agent's certificate_revocation. */
enum puppet_revocation {
    PUPPET_REVOCATION_CHAIN,
    PUPPET_REVOCATION_LEAF,
    PUPPET_REVOCATION_OFF,
};

struct puppet {
    char *program; /* NULL when no agent is installed; the paths below are set even so */
    char *confdir;
    char *config; /* puppet.conf, which need not exist */
    char *certname;
    char *ca;
    char *cert;
    char *key;
    char *crl;
    enum puppet_revocation revocation;
    bool noop; /* puppet.conf says so */
    char *run_lock;
    char *disabled_lock;
    /*
     * False if those two are only a guess: the agent is from no package that rouse knows,
     * puppet.conf does not say where they are, and no run has left its state beside them.
     */
    bool locks_known;
    char *state_file; /* may be NULL */
    char *summary;
    char *report;
};

/* Fails only on a puppet.conf that cannot be understood. Free the result either way. */
bool puppet_find(struct puppet *puppet, const struct puppet_settings *settings,
                 struct error *error);
/* Fails unless `locks_known`, and says what to do about it. */
bool puppet_check_locks(const struct puppet *puppet, struct error *error);
void puppet_free(struct puppet *puppet);
