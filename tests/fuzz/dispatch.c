/*
 * A hostile front's stream, through to the warden's real handlers, queue and store. No front runs,
 * so no caller's standing is ever known, and jobs are recorded but never start.
 */
#include "tests/fuzz/fuzz.h"

#include <ftw.h>
#include <signal.h>

#include "common/base/files.h"
#include "listener/root/fronts/relay.h"
#include "listener/root/serve/call.h"

static const char config_text[] = "[listener]\ngroups = web\nsyslog = none\nstate_dir = state\n"
                                  "runtime_dir = runtime\n"
                                  "[tls]\nca = /x\ncert = /x\nkey = /x\ncrl = /x\n"
                                  "[action run]\ncommand = false {tag}\nparam.tag = [a-z]+\n"
                                  "default.tag = all\nchanged_exit = 2\n"
                                  "[action wipe]\ncommand = false\nexplicit = yes\n";
/* A hold would leave a keeper behind, and a CRL needs a front. */
static const char acl_text[] = "[allow a]\nwho = alice\ngroups = web\nactions = run, release-any\n"
                               "[allow b]\nwho = bob\ngroups = web\nactions = facts\n";

static struct server base;
static struct places places;

static void ignore(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
}

static void set_up(void)
{
    struct error error;
    struct strlist sources = {0};
    signal(SIGCHLD, SIG_IGN);
    fuzz_file("acl.conf", acl_text, strlen(acl_text));
    base.config =
        config_load(fuzz_file("roused.conf", config_text, strlen(config_text)), &sources, &error);
    REQUIRE(base.config);
    base.loop = event_base_new();
    base.fronts = fronts_new();
    base.activity = event_new(base.loop, -1, 0, ignore, NULL);
    /* On a loop of its own, which never runs. */
    base.reloader = reloader_new(event_base_new(), &base.config, &sources, base.fronts, NULL, NULL);
    REQUIRE(base.config->policy.acl);
    places = places_at(base.config->fronts.state_dir, base.config->fronts.runtime_dir);
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind,
                        UNUSED struct FTW *place)
{
    return remove(path);
}

static void check_jobs(const struct queue *queue)
{
    const struct job *job;
    REQUIRE(TAILQ_EMPTY(&queue->runs));
    TAILQ_FOREACH (job, &queue->jobs, link) {
        REQUIRE(strcmp(job->caller.name, "alice") == 0 && !job->caller.local);
        REQUIRE(job->kind == JOB_TOMBSTONE ||
                (job->kind == JOB_ACTION && strcmp(job->action, "run") == 0 &&
                 strspn(strmap_get(&job->values, "tag"), "abcdefghijklmnopqrstuvwxyz") ==
                     strlen(strmap_get(&job->values, "tag"))));
    }
}

static void take_stream(struct server *server, struct relay *relay, const char *bytes,
                        size_t length)
{
    struct message message;
    size_t size;
    for (size_t at = 0;
         message_decode(bytes + at, length - at, FROM_FRONT, &message, &size) == DECODE_WHOLE &&
         relay_take(relay, &message);
         at += size) {
        /* An odd id lets the next message arrive while this one is still being served. */
        while (message.id % 2 == 0 && server->call_count)
            event_base_loop(server->loop, EVLOOP_ONCE);
        check_jobs(&server->scheduler->queue);
    }
    while (server->call_count)
        event_base_loop(server->loop, EVLOOP_ONCE);
    check_jobs(&server->scheduler->queue);
}

void fuzz(const char *bytes, size_t length)
{
    if (!base.config)
        set_up();
    struct server server = base;
    server.audit = audit_new(server.loop, &places);
    audit_configure(server.audit, server.config->audit_log, server.config->syslog);
    server.scheduler = scheduler_new(&(struct scheduler_setup){
        server.loop, &server.config, &places, server.fronts, server.audit, &server.ledger,
        server.activity, server_on_sighting, server_on_ended, &server});
    server_start(&server);
    struct receiver receiver = {server_fronts_handler, &server, server.activity};
    struct ipc front = {.fd = -1};
    struct relay relay = {.front = &front, .receiver = &receiver};

    take_stream(&server, &relay, bytes, length);

    relay_clear(&relay);
    server_stop(&server);
    scheduler_free(server.scheduler);
    audit_free(server.audit);
    server_free_calls(&server);
    ledger_free(&server.ledger);
    nftw(places.directories[PLACE_DURABLE], remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}
