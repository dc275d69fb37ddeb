/*
 * The subjects on the broker. Each names both its sender and its receiver, because a subject is all
 * that the server checks against a client's permissions.
 *
 *     rouse.to-node.NODE.ADMIN.ID     a frame of the stream ID
 *     rouse.to-admin.NODE.ADMIN.ID    a frame of that stream, or an answer to that roll call
 *     rouse.roll-call.all.ADMIN.ID    asks every node to answer
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/tls/identity.h"

enum subject_kind {
    SUBJECT_TO_NODE,
    SUBJECT_TO_ADMIN,
    SUBJECT_ROLL_CALL,
};

#define SUBJECT_EVERY_NODE "all"

struct subject_parts {
    enum subject_kind kind;
    char node[TLS_NAME_SIZE]; /* both are plain (see text_is_plain), and in lower case */
    char admin[TLS_NAME_SIZE];
    uint64_t id; /* never 0 */
};

/* A name that is NULL, or an id of 0, becomes a wildcard. The caller frees the result. */
char *subject_format(enum subject_kind kind, const char *node, const char *admin, uint64_t id);
/* Accepts only what subject_format() writes, without wildcards. */
bool subject_parse(const char *subject, struct subject_parts *parts);
