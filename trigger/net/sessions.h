/*
 * TLS sessions, kept between invocations in a file for each node. Whoever reads one can pose as
 * the admin to that node, and whoever writes one can pose as the node, so a directory or file that
 * anyone else could reach is not used. Every failure only costs a full handshake.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/buffer.h"
#include "common/error.h"

struct sessions;

/* Touches nothing yet. A lifetime of 0 finds and keeps nothing, and prunes everything. */
struct sessions *sessions_new(const char *state_dir, const char *fingerprint, int64_t lifetime_ms);
/* Whether sessions can be kept. Makes the directory. */
bool sessions_check(struct sessions *sessions, struct error *error);
/* `node` is any text that says whom a session is good for. */
bool sessions_find(struct sessions *sessions, const char *node, struct buffer *session);
void sessions_keep(struct sessions *sessions, const char *node, const char *session, size_t length,
                   int64_t valid_until);
void sessions_forget(struct sessions *sessions, const char *node);
/* Removes those past their life, unless that was done lately. */
void sessions_prune(struct sessions *sessions);
void sessions_free(struct sessions *sessions);
