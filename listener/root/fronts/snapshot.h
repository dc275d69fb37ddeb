/*
 * The TLS files and the front's user, as they were at one moment. The files are copied into sealed
 * memfds and never parsed or mapped, so the key is in the memory of neither warden nor keepers.
 */
#pragma once

#include "listener/ipc/setup.h"
#include "listener/root/config/fronts_settings.h"

#define PUSHED_CRL_NAME "pushed-crl.pem"
/* How long reading or storing a file may take before the disk counts as stalled. */
#define DISK_PATIENCE_MS 3000

struct memfd {
    char *name; /* for messages */
    int fd;
    size_t size;
    unsigned references;
};
struct memfd *memfd_from_bytes(const char *name, const void *bytes, size_t length,
                               struct error *error);
/* Accepts NULL. */
void memfd_release(struct memfd *memfd);

/* Start from {0}. */
struct snapshot {
    struct memfd *files[FRONT_OFFERED_CRL]; /* NULL where there is none */
    uid_t uid;
    gid_t gid;
    bool leaf_only;     /* see struct tls_paths */
    char *keys_problem; /* why the user, CA, certificate or key is missing, or NULL */
    char *crl_problem;  /* why a CRL is missing, or NULL */
    char *warning;
    unsigned settings_version; /* for its owner: tells apart fronts that differ only in settings */
};

/* It may block, and is safe on any thread. */
struct snapshot snapshot_read(const struct fronts_settings *settings);
/* What stands in for one that could not be read at all. */
struct snapshot snapshot_unread(const struct fronts_settings *settings, const char *cause);
/* The CRLs of one, with the user, CA, certificate and key of another or the same. */
struct snapshot snapshot_combine(const struct snapshot *crls, const struct snapshot *keys);
bool snapshot_same_keys(const struct snapshot *a, const struct snapshot *b);
/* Whether they accept the same callers: the CA and the CRLs. */
bool snapshot_same_trust(const struct snapshot *a, const struct snapshot *b);
bool snapshot_equal(const struct snapshot *a, const struct snapshot *b);
void snapshot_free(struct snapshot *snapshot);
