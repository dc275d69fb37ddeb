/*
 * How a confined child is started: the warden executes its own binary again under one of two
 * names, with everything the child needs in the descriptors below.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/base/address.h"
#include "common/base/error.h"

/* Serves the network. */
#define FRONT_NAME "roused-front"
/* Reads the credentials, judges an offered CRL if there is one, reports and exits. */
#define CHECKER_NAME "roused-check"

enum front_file {
    FRONT_CA,
    FRONT_CERT,
    FRONT_KEY,
    FRONT_CRL,
    FRONT_PUSHED_CRL,
    FRONT_OFFERED_CRL,
};
#define FRONT_FILE_COUNT (FRONT_OFFERED_CRL + 1)

enum front_fd {
    FRONT_FD_CONDUIT = 3,
    FRONT_FD_SETUP,
    FRONT_FD_FILES,
    FRONT_FD_SOCKETS = FRONT_FD_FILES + FRONT_FILE_COUNT,
};

struct front_setup {
    uid_t uid; /* used only when started as root */
    gid_t gid;
    int64_t session_lifetime_ms;
    bool report_activity;
    size_t socket_count;
    struct {
        char name[512]; /* for messages. Empty: there is no such file, and no descriptor */
        size_t size;
    } files[FRONT_FILE_COUNT];
    struct error crl_problem; /* why the CRL could not be read, or empty */
    size_t network_count;
    struct network allow_from[];
};

_Noreturn void front_main(const char *name);
