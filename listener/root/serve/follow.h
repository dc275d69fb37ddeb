/* Sends a job's state, output and result to a caller. Live or a day later, it is the same read. */
#pragma once

#include "common/protocol/reply.h"
#include "listener/root/fronts/client.h"
#include "listener/root/jobs/queue.h"
#include "listener/root/store/places.h"
#include "listener/root/system/worker.h"

enum follow_mode {
    FOLLOW_NOT,     /* "started", unless it has ended */
    FOLLOW_SO_FAR,  /* the output up to now, then "running" unless it has ended */
    FOLLOW_TO_END,  /* all of it. With these three, a hold that is quiet counts as ended */
    FOLLOW_FOR_END, /* the result alone */
};

/* Sends one line, with the boot id where that belongs. */
void reply_send(struct client *client, struct reply reply, enum op op);

struct followers *followers_new(struct event_base *loop, const struct queue *queue,
                                const struct places *places, struct worker *reader);
/* For when every client has gone, and the reader has finished. */
void followers_free(struct followers *followers);

/* Takes over the client. The job is in the queue, or has ended. */
void followers_add(struct followers *followers, struct client *client,
                   const struct request *request, const struct job *job, enum follow_mode mode);
bool followers_await(const struct followers *followers, const struct job *job);
void followers_list_runs(const struct followers *followers, struct strlist *ids);

/* News from the queue. A job that has ended is not looked at again. */
void followers_update(struct followers *followers, const struct job *job);
/* The last output of a run that has ended waits, to be sent together with the result. */
void followers_note_output(struct followers *followers, const struct run *run, bool has_ended);
/* Ends those who wait for a hold to be quiet. */
void followers_answer(struct followers *followers, const struct job *hold,
                      const struct result *result);
