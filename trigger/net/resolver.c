#include "trigger/net/resolver.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "trigger/net/helper.h"

#define THREAD_STACK_SIZE ((size_t)1 << 20)

enum answer {
    ANSWER_FOUND,  /* a struct addresses */
    ANSWER_FAILED, /* the cause */
};

struct lookup {
    TAILQ_ENTRY(lookup) siblings;
    struct desk *desk;
    uint64_t id;
    lookup_done *done;
    void *context;
};

/* A helper and the lookups that it owes. */
struct desk {
    LIST_ENTRY(desk) siblings;
    struct helper *helper;
    TAILQ_HEAD(, lookup) wanted;
    size_t threads; /* counting those of cancelled lookups */
    bool dead;
};

struct resolver {
    struct event_base *base;
    LIST_HEAD(, desk) desks;
    uint64_t last_id;
};

/* In the helper */

struct question {
    struct helper *tool;
    uint64_t id;
    char *name;
};

static void answer(struct question *question, enum answer type, const void *bytes, size_t length)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&turn);
    helper_answer(question->tool, &(struct message){type, question->id, 0, bytes, length});
    pthread_mutex_unlock(&turn);
    free(question->name);
    free(question);
}

static void *look_up(void *context)
{
    struct question *question = context;
    struct addresses found;
    struct error cause;
    if (lookup_blocking(question->name, &found, &cause))
        answer(question, ANSWER_FOUND, &found, sizeof found);
    else
        answer(question, ANSWER_FAILED, cause.text, strlen(cause.text));
    return NULL;
}

static void on_order(struct helper *tool, const struct message *order)
{
    static const char no_thread[] = "cannot start a thread";
    struct question *question = xcalloc(1, sizeof *question);
    *question = (struct question){tool, order->id, xstrdup(order->bytes)};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    pthread_t thread;
    if (pthread_create(&thread, &attributes, look_up, question) != 0)
        answer(question, ANSWER_FAILED, no_thread, strlen(no_thread));
    pthread_attr_destroy(&attributes);
}

/* In the tool */

static void desk_free(struct desk *desk)
{
    LIST_REMOVE(desk, siblings);
    helper_free(desk->helper);
    free(desk);
}

/* Frees the desk too, if all it has left are threads that nobody waits for. */
static void lookup_cancel(struct lookup *lookup)
{
    struct desk *desk = lookup->desk;
    TAILQ_REMOVE(&desk->wanted, lookup, siblings);
    free(lookup);
    if (desk->threads && TAILQ_EMPTY(&desk->wanted) && !desk->dead)
        desk_free(desk);
}

static void finish(struct lookup *lookup, const struct addresses *found, const char *cause)
{
    lookup_done *done = lookup->done;
    void *context = lookup->context;
    lookup_cancel(lookup);
    done(context, found, cause);
}

static void on_answer(void *context, const struct message *message)
{
    struct desk *desk = context;
    desk->threads--;
    struct lookup *lookup = TAILQ_FIRST(&desk->wanted);
    while (lookup && lookup->id != message->id)
        lookup = TAILQ_NEXT(lookup, siblings);
    if (lookup && message->type == ANSWER_FOUND) {
        struct addresses found;
        memcpy(&found, message->bytes, sizeof found);
        finish(lookup, &found, NULL);
    } else if (lookup) {
        finish(lookup, NULL, message->bytes);
    }
}

static void on_died(void *context)
{
    struct desk *desk = context;
    desk->dead = true;
    while (!TAILQ_EMPTY(&desk->wanted))
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE */
        finish(TAILQ_FIRST(&desk->wanted), NULL, "the process that looks up names died");
    desk_free(desk);
}

static struct desk *desk_with_room(struct resolver *resolver, struct error *error)
{
    static const struct helper_role role = {NULL, on_order, on_answer, on_died};
    struct desk *desk;
    LIST_FOREACH (desk, &resolver->desks, siblings)
        if (desk->threads < LOOKUPS_PER_HELPER && !desk->dead)
            return desk;
    desk = xcalloc(1, sizeof *desk);
    desk->helper = helper_start(resolver->base, &role, desk, error);
    if (!desk->helper) {
        free(desk);
        return NULL;
    }
    TAILQ_INIT(&desk->wanted);
    LIST_INSERT_HEAD(&resolver->desks, desk, siblings);
    return desk;
}

static struct lookup *lookup_start(void *self, const char *name, lookup_done *done, void *context,
                                   struct error *error)
{
    struct resolver *resolver = self;
    struct desk *desk = desk_with_room(resolver, error);
    if (!desk)
        return NULL;
    struct lookup *lookup = xcalloc(1, sizeof *lookup);
    *lookup =
        (struct lookup){.desk = desk, .id = ++resolver->last_id, .done = done, .context = context};
    TAILQ_INSERT_TAIL(&desk->wanted, lookup, siblings);
    desk->threads++;
    helper_order(desk->helper, &(struct message){0, lookup->id, 0, name, strlen(name)}, -1);
    return lookup;
}

struct resolver *resolver_new(struct event_base *base)
{
    struct resolver *resolver = xcalloc(1, sizeof *resolver);
    resolver->base = base;
    return resolver;
}

struct name_service resolver_service(struct resolver *resolver)
{
    return (struct name_service){lookup_start, lookup_cancel, resolver};
}

void resolver_free(struct resolver *resolver)
{
    for (struct desk *desk = LIST_FIRST(&resolver->desks), *next; desk; desk = next) {
        next = LIST_NEXT(desk, siblings);
        desk_free(desk);
    }
    free(resolver);
}
