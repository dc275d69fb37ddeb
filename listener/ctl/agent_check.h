/*
 * For --check: asks the Puppet agent where its files are, and compares that with what rouse worked
 * out from puppet.conf. That takes seconds and needs Ruby, so the listener itself never does it.
 */
#pragma once

#include "listener/root/config/config.h"

/* Does nothing on a node that uses neither Puppet's runs nor its certificates. */
void agent_check(const struct config *config, struct strlist *faults, struct strlist *warnings);
