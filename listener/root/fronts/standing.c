#include "listener/root/fronts/standing.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"

/* Past this all answers are forgotten, and those still needed are asked for again. */
#define CERTIFICATES_MAX 32768
/* Time alone can mend a CRL that is not valid yet, or a clock that is wrong. */
#define RECHECK_MS (5 * SECOND_MS)

struct certificate {
    /* First, so that strcmp() orders certificates. It is the text of a MESSAGE_STANDING_QUERY. */
    char key[sizeof((struct caller *)0)->serial + sizeof((struct caller *)0)->issuer_id];
    STAILQ_ENTRY(certificate) link;
    bool is_asked;
    enum standing standing;
    int64_t good_until;
    unsigned round;
};

static int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* NULL if there is no room for it until the front has answered. */
static struct certificate *find_or_add(struct standings *standings, const struct caller *caller)
{
    struct certificate wanted = {0};
    snprintf(wanted.key, sizeof wanted.key, "%s %s", caller->serial, caller->issuer_id);
    struct certificate **found = tfind(&wanted, &standings->tree, compare);
    if (found)
        return *found;
    if (standings->count == CERTIFICATES_MAX && !STAILQ_EMPTY(&standings->asked))
        return NULL;
    if (standings->count == CERTIFICATES_MAX)
        standings_forget(standings);
    struct certificate *added = xcalloc(1, sizeof *added);
    *added = wanted;
    if (!tsearch(added, &standings->tree, compare))
        abort(); /* only for want of memory */
    standings->count++;
    return added;
}

static bool is_current(const struct standings *standings, const struct certificate *certificate)
{
    if (certificate->standing == STANDING_UNKNOWN)
        return certificate->round == standings->round;
    return certificate->standing == STANDING_REVOKED || clock_wall_ms() <= certificate->good_until;
}

enum standing standings_get(struct standings *standings, const struct caller *caller,
                            struct ipc *front)
{
    struct certificate *certificate = find_or_add(standings, caller);
    if (certificate && is_current(standings, certificate))
        return certificate->standing;
    if (certificate && !certificate->is_asked) {
        certificate->is_asked = true;
        STAILQ_INSERT_TAIL(&standings->asked, certificate, link);
        ipc_send_bytes(front, MESSAGE_STANDING_QUERY, 0, certificate->key,
                       strlen(certificate->key));
    }
    return STANDING_UNKNOWN;
}

void standings_note_good(struct standings *standings, const struct caller *caller, int64_t until)
{
    struct certificate *certificate = find_or_add(standings, caller);
    if (!certificate)
        return;
    certificate->standing = STANDING_GOOD;
    certificate->good_until = until;
}

bool standings_take(struct standings *standings, const struct message *answer)
{
    struct certificate *certificate = STAILQ_FIRST(&standings->asked);
    if (!certificate || answer->numbers[0] > STANDING_REVOKED)
        return false;
    STAILQ_REMOVE_HEAD(&standings->asked, link);
    certificate->is_asked = false;
    certificate->standing = (enum standing)answer->numbers[0];
    certificate->good_until = answer->numbers[1];
    certificate->round = standings->round;
    struct timeval span = clock_timeval(RECHECK_MS);
    if (certificate->standing == STANDING_UNKNOWN && !evtimer_pending(standings->recheck, NULL))
        evtimer_add(standings->recheck, &span);
    /* Once for a whole batch, since the listener then looks at every open job. */
    if (STAILQ_EMPTY(&standings->asked))
        event_active(standings->news, EV_TIMEOUT, 0);
    return true;
}

static void on_recheck(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct standings *standings = context;
    standings->round++;
    event_active(standings->news, EV_TIMEOUT, 0);
}

void standings_open(struct standings *standings, struct event_base *loop, struct event *news)
{
    *standings = (struct standings){.news = news, .round = 1};
    standings->recheck = evtimer_new(loop, on_recheck, standings);
    STAILQ_INIT(&standings->asked);
}

void standings_forget(struct standings *standings)
{
    tdestroy(standings->tree, free);
    standings->tree = NULL;
    standings->count = 0;
    STAILQ_INIT(&standings->asked);
}

void standings_close(struct standings *standings)
{
    standings_forget(standings);
    event_free(standings->recheck);
}
