#include "common/config/tls_paths.h"

const struct setting tls_paths_table[] = {
    {"ca", offsetof(struct tls_paths, ca), .type = SETTING_PATH},
    {"cert", offsetof(struct tls_paths, cert), .type = SETTING_PATH},
    {"key", offsetof(struct tls_paths, key), .type = SETTING_PATH},
    {"crl", offsetof(struct tls_paths, crl), .type = SETTING_OFF_PATH},
    {0},
};

static void complete(char **path, const char *puppets)
{
    if (!*path)
        *path = xstrdup(puppets);
}

void tls_paths_complete(struct tls_paths *paths, const struct puppet *puppet)
{
    enum puppet_revocation revocation =
        paths->ca || paths->crl ? PUPPET_REVOCATION_CHAIN : puppet->revocation;
    paths->leaf_only = revocation == PUPPET_REVOCATION_LEAF;
    complete(&paths->ca, puppet->ca);
    complete(&paths->cert, puppet->cert);
    complete(&paths->key, puppet->key);
    complete(&paths->crl, revocation == PUPPET_REVOCATION_OFF ? SETTING_NONE : puppet->crl);
}
