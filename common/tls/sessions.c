/* See sessions.h. Handles come from strangers; a stored session may be stale or damaged. */
#include "common/tls/sessions.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/tls/pem.h"

#define SESSIONS_MAX 256
/* So that one busy caller cannot push out everyone else's. */
#define SESSIONS_PER_CALLER_MAX 32
#define STORED_FORMAT "rouse session 1"

struct kept_session {
    struct kept_session *next;
    unsigned char handle[MBED_HANDLE_SIZE];
    struct session session;
};

bool session_is_valid(const struct session *session, int64_t now)
{
    /* With the clock set back, the certificate may not be valid yet. */
    return session->made_at <= now && now < session->valid_until;
}

static void remove_session(struct kept_session **link)
{
    struct kept_session *kept = *link;
    *link = kept->next;
    secret_free(&kept->session.secret);
    free(kept);
}

void tls_sessions_keep(struct sessions *table, const unsigned char handle[MBED_HANDLE_SIZE],
                       const struct session *session)
{
    size_t all = 1, same = 1;
    int64_t now = clock_wall_ms();
    for (struct kept_session **link = &table->first; *link;) {
        const struct session *other = &(*link)->session;
        bool same_caller = strcmp(other->peer.name, session->peer.name) == 0;
        if (!session_is_valid(other, now) || all == SESSIONS_MAX ||
            (same_caller && same == SESSIONS_PER_CALLER_MAX)) {
            remove_session(link);
            continue;
        }
        all++;
        same += same_caller;
        link = &(*link)->next;
    }
    struct kept_session *kept = xcalloc(1, sizeof *kept);
    *kept = (struct kept_session){.next = table->first, .session = *session};
    memcpy(kept->handle, handle, MBED_HANDLE_SIZE);
    kept->session.secret = (struct buffer){0};
    buffer_add(&kept->session.secret, session->secret.data, session->secret.length);
    table->first = kept;
}

const struct session *tls_sessions_find(struct sessions *table,
                                        const unsigned char handle[MBED_HANDLE_SIZE])
{
    /* A handle is no secret: it crosses the network in the clear. */
    struct kept_session **link = &table->first;
    while (*link && memcmp((*link)->handle, handle, MBED_HANDLE_SIZE) != 0)
        link = &(*link)->next;
    struct kept_session *kept = *link;
    if (!kept)
        return NULL;
    if (!session_is_valid(&kept->session, clock_wall_ms())) {
        remove_session(link);
        return NULL;
    }
    *link = kept->next;
    kept->next = table->first;
    table->first = kept;
    return &kept->session;
}

void tls_sessions_free(struct sessions *table)
{
    while (table->first)
        remove_session(&table->first);
}

/*
 * The stored form is a checksum, these numbers, four strings and the secret. The checksum is a hash
 * of the rest and of what it is good for. It keeps out accidents, not someone who can write the
 * file.
 */
struct stored_numbers {
    int64_t made_at, valid_until, trusted_until, expires_at, tls13;
};

static void make_checksum(const char *host, const char *rest, size_t length,
                          unsigned char checksum[MBED_SHA256_SIZE])
{
    struct buffer scope = {0};
    mbed_sha256(rest, length, checksum);
    buffer_add(&scope, checksum, MBED_SHA256_SIZE);
    buffer_printf(&scope, STORED_FORMAT "\n%s\n%s", mbed_version(), host);
    mbed_sha256(scope.data, scope.length, checksum);
    buffer_free(&scope);
}

void session_export(const struct session *session, const char *host, struct buffer *out)
{
    const struct tls_identity *peer = &session->peer;
    const char *texts[] = {peer->name, peer->role, peer->serial, peer->issuer};
    struct stored_numbers numbers = {session->made_at, session->valid_until, session->trusted_until,
                                     peer->expires_at, session->tls13};
    unsigned char checksum[MBED_SHA256_SIZE] = {0};
    size_t start = out->length, rest = start + sizeof checksum;
    buffer_add(out, checksum, sizeof checksum);
    buffer_add(out, &numbers, sizeof numbers);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_add(out, texts[i], strlen(texts[i]) + 1);
    buffer_add(out, session->secret.data, session->secret.length);
    make_checksum(host, out->data + rest, out->length - rest, checksum);
    memcpy(out->data + start, checksum, sizeof checksum);
}

static bool take_text(const char **at, const char *end, char *text, size_t size)
{
    const char *nul = memchr(*at, '\0', (size_t)(end - *at));
    if (!nul || (size_t)(nul - *at) >= size)
        return false;
    memcpy(text, *at, (size_t)(nul - *at) + 1);
    *at = nul + 1;
    return text_is_plain(text);
}

bool session_import(struct session *session, const char *host, const char *bytes, size_t length)
{
    struct stored_numbers numbers;
    unsigned char checksum[MBED_SHA256_SIZE];
    *session = (struct session){0};
    if (length < sizeof checksum + sizeof numbers)
        return false;
    make_checksum(host, bytes + sizeof checksum, length - sizeof checksum, checksum);
    if (memcmp(checksum, bytes, sizeof checksum) != 0)
        return false;
    memcpy(&numbers, bytes + sizeof checksum, sizeof numbers);
    *session = (struct session){.peer.expires_at = numbers.expires_at,
                                .made_at = numbers.made_at,
                                .valid_until = numbers.valid_until,
                                .trusted_until = numbers.trusted_until,
                                .tls13 = numbers.tls13 != 0};
    struct tls_identity *peer = &session->peer;
    const char *at = bytes + sizeof checksum + sizeof numbers, *end = bytes + length;
    if (!take_text(&at, end, peer->name, sizeof peer->name) ||
        !take_text(&at, end, peer->role, sizeof peer->role) ||
        !take_text(&at, end, peer->serial, sizeof peer->serial) ||
        !take_text(&at, end, peer->issuer, sizeof peer->issuer))
        return false;
    buffer_add(&session->secret, at, (size_t)(end - at));
    return true;
}
