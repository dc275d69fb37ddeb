/* Puppet's old namespaceauth.conf, whose [puppetrunner] section said who could "puppet kick". */
#pragma once

#include "listener/root/policy/acl.h"

/* Looks at a file that has not been read from yet. */
bool classic_recognise(const struct textfile *file);
bool classic_read(struct acl *acl, struct textfile *file, struct error *error);
/* The most specific entry that matches the caller, or NULL. */
const struct acl_classic_entry *classic_match(const struct acl *acl, const struct caller *caller);
