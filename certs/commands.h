/* The subcommands of rouse-ca, and what the command line gives them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/base/strlist.h"

/* A number that was not given is 0. */
struct options {
    const char *directory;
    const char *out;
    const char *name;
    const char *role;
    struct strlist operands;
    struct strlist alt_names;
    struct strlist serials;
    int64_t days;
    int64_t rsa_bits;
    bool node;
    bool admin;
    bool dual_use;
    bool no_role;
    bool accept_sans;
    bool force;
    bool json;
};

enum status {
    STATUS_OK,
    STATUS_FAILED,
    STATUS_USAGE,
};

typedef enum status command_function(const struct options *options, struct error *error);

command_function command_init, command_revoke, command_crl, command_list;
command_function command_issue, command_request, command_sign;
