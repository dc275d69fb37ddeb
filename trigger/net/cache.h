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

struct cache;

/* Touches nothing yet. A lifetime of 0 finds and keeps nothing, and prunes everything. */
struct cache *cache_new(const char *state_dir, const char *fingerprint, int64_t lifetime_ms);
/* Whether sessions can be kept. Makes the directory. */
bool cache_check(struct cache *cache, struct error *error);
/* `node` is any text that says whom a session is good for. */
bool cache_find(struct cache *cache, const char *node, struct buffer *session);
void cache_keep(struct cache *cache, const char *node, const char *session, size_t length,
                int64_t valid_until);
void cache_forget(struct cache *cache, const char *node);
/* Removes those past their life, unless that was done lately. */
void cache_prune(struct cache *cache);
void cache_free(struct cache *cache);
