/* Prints what common/puppet.c finds, under Puppet's own names: puppet_paths [CONFDIR] */
#include <stdio.h>

#include "common/config/puppet.h"

int main(int argc, char **argv)
{
    struct puppet found;
    struct error error;
    bool ok = puppet_find(&found, &(struct puppet_settings){.confdir = argc > 1 ? argv[1] : NULL},
                          &error);
    if (ok)
        printf("config = %s\ncertname = %s\nlocalcacert = %s\nhostcert = %s\nhostprivkey = %s\n"
               "hostcrl = %s\nagent_catalog_run_lockfile = %s\nagent_disabled_lockfile = %s\n"
               "lastrunfile = %s\n",
               found.config, found.certname, found.ca, found.cert, found.key, found.crl,
               found.run_lock, found.disabled_lock, found.summary);
    else
        fprintf(stderr, "%s\n", error.text);
    puppet_free(&found);
    return !ok;
}
