/*
 * TLS sessions, kept between invocations in a file for each node. Whoever reads one can pose as
 * the admin to that node, and whoever writes one can pose as the node, so a directory or file that
 * anyone else could reach is not used. Every failure only costs a full handshake.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/base/error.h"

struct session_cache;

/* Touches nothing yet. A lifetime of 0 finds and keeps nothing, and prunes everything. */
struct session_cache *session_cache_new(const char *state_dir, const char *fingerprint,
                                        int64_t lifetime_ms);
/* Whether sessions can be kept. Makes the directory. */
bool session_cache_check(struct session_cache *cache, struct error *error);
/* `node` is any text that says whom a session is good for. */
bool session_cache_find(struct session_cache *cache, const char *node, struct buffer *session);
void session_cache_keep(struct session_cache *cache, const char *node, const char *session,
                        size_t length, int64_t valid_until);
void session_cache_forget(struct session_cache *cache, const char *node);
/* Removes those past their life, unless that was done lately. */
void session_cache_prune(struct session_cache *cache);
void session_cache_free(struct session_cache *cache);
