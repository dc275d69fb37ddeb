/* The [tls] section: which files hold this end's identity and whom it trusts. */
#pragma once

#include "common/config/puppet.h"
#include "common/config/settings.h"

#define TLS_FILE_MAX ((size_t)1 << 20)
#define TLS_CRL_FILE_MAX ((size_t)32 << 20)

struct tls_paths {
    char *ca;
    char *cert;
    char *key;
    char *crl; /* SETTING_NONE turns revocation off */
    /* No setting. Only a peer's own certificate is checked for revocation, not the CAs above it. */
    bool leaf_only;
};
extern const struct setting tls_paths_table[];

/*
 * Gives each path that was left out the Puppet agent's own file. If that goes for both `ca` and
 * `crl`, the agent's certificate_revocation applies too.
 */
void tls_paths_complete(struct tls_paths *paths, const struct puppet *puppet);
