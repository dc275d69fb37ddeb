/*
 * Remembers what the front in service has said about callers' certificates, and asks it about
 * others. Root cannot judge them itself, since it parses no CRL.
 */
#pragma once

#include <sys/queue.h>

#include "listener/ipc/ipc.h"

struct standings {
    struct event *news; /* borrowed, and made active when there are new answers */
    struct event *recheck;
    void *tree; /* for tsearch() */
    size_t count;
    STAILQ_HEAD(, certificate) asked;
    unsigned round; /* an answer of UNKNOWN counts only in the round in which it came */
};

void standings_open(struct standings *standings, struct event_base *loop, struct event *news);
enum standing standings_get(struct standings *standings, const struct caller *caller,
                            struct ipc *front);
/* The front has just accepted this caller's certificate. */
void standings_note_good(struct standings *standings, const struct caller *caller, int64_t until);
/* False if the answer breaks the rules. */
bool standings_take(struct standings *standings, const struct message *answer);
/* For when the front has gone. */
void standings_forget(struct standings *standings);
void standings_close(struct standings *standings);
