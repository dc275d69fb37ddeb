/*
 * How the warden starts the front's program or the uplink's: `NAME BUILD`, with all that it needs
 * in the descriptors below. The program refuses to run unless BUILD is its own FRONT_BUILD.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/base/address.h"
#include "common/base/error.h"

/* The program's file, and the NAME under which it serves the network. */
#define FRONT_NAME "roused-front"
/* Under this one it reads the credentials, judges an offered CRL if there is one, and exits. */
#define CHECKER_NAME "roused-check"
/* Under this one it prints the answer to `roused --version`. */
#define VERSION_NAME "roused-version"
/* The other program's file, and the NAME under which it keeps the connection to the broker. */
#define UPLINK_NAME "roused-uplink"
/* Under this one it looks up one name, with no key, and exits. */
#define LOOKUP_NAME "roused-lookup"

enum front_file {
    FRONT_CA,
    FRONT_CERT,
    FRONT_KEY,
    FRONT_CRL,
    FRONT_PUSHED_CRL,   /* from state_dir */
    FRONT_VOLATILE_CRL, /* one that was pushed, from runtime_dir */
    FRONT_OFFERED_CRL,
};
#define FRONT_FILE_COUNT (FRONT_OFFERED_CRL + 1)

enum front_fd {
    FRONT_FD_IPC = 3,
    FRONT_FD_SETUP,
    FRONT_FD_FILES,
    FRONT_FD_SOCKETS = FRONT_FD_FILES + FRONT_FILE_COUNT,
};

/*
 * With a broker, this follows the listening sockets. The uplink sends a packet on it for each
 * stream: the name that the broker gives its sender, and a socket.
 */
#define FRONT_FD_HANDOVER(setup) (FRONT_FD_SOCKETS + (int)(setup)->socket_count)

struct front_setup {
    uid_t uid; /* used only when started as root */
    gid_t gid;
    int64_t session_lifetime_ms;
    bool leaf_only; /* see struct tls_paths */
    bool report_activity;
    size_t socket_count;
    bool has_handover;
    struct {
        char name[512]; /* for messages. Empty: there is no such file, and no descriptor */
        size_t size;
    } files[FRONT_FILE_COUNT];
    struct error crl_problem; /* why a CRL could not be read, or empty */
    bool allows_anyone;       /* there is no allow_from */
    bool allows_broker;
    size_t network_count;
    struct network allow_from[];
};

/* The sanitizer's runtime needs more system calls, its options, and somewhere to report. */
#if defined(__SANITIZE_ADDRESS__)
#define BUILT_WITH_ASAN 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define BUILT_WITH_ASAN 1
#endif
#endif
#ifndef BUILT_WITH_ASAN
#define BUILT_WITH_ASAN 0
#endif
