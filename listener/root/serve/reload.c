#include "listener/root/serve/reload.h"

#include <stdlib.h>
#include <string.h>

#include "listener/root/config/advice.h"
#include "listener/root/config/watch.h"
#include "listener/root/system/log.h"
#include "listener/root/system/worker.h"

#define STALL_MS (5 * SECOND_MS)
#define RETRY_FIRST_MS 250
#define RETRY_MAX_MS (4 * SECOND_MS)
#define POLL_MS SECOND_MS

struct reloader {
    struct config **config;
    struct fronts *fronts;
    void (*on_reload)(void *context);
    void *context;

    struct watch *watch;
    struct worker *worker;
    struct event *timer; /* to try again, or to poll */
    struct load *load;   /* under way */
    bool is_asked;       /* by a signal or a change, and not only by the timer */
    bool must_poll;
    bool has_failed;
    char *errors; /* of the last load, or NULL */
    int64_t retry_ms;
};

struct load {
    struct task task;
    struct reloader *reloader;
    struct watch *watch;
    struct config *last;
    struct caller node;
    bool is_asked;
    bool only_polls;

    bool files_differ;
    bool has_read;
    bool must_poll;
    struct config *config;
    struct acl *acl;
    struct error config_error;
    struct error acl_error;
    struct strlist faults;
    struct strlist warnings;
};

/* The watch comes first, so that no change falls between the two. Takes over `sources`. */
static void watch_and_load_acl(struct load *load, const struct config *config,
                               struct strlist *sources)
{
    const struct tls_paths *tls = &config->fronts.tls;
    const struct broker_settings *broker = &config->fronts.broker;
    const char *more[] = {config->acl, tls->ca,    tls->cert,    tls->key,
                          tls->crl,    broker->ca, broker->cert, broker->key};
    for (size_t i = 0; i < COUNT_OF(more); i++)
        if (more[i] && more[i][0] == '/')
            strlist_add(sources, more[i]);
    load->must_poll = !watch_files(load->watch, sources);
    load->acl = config_load_acl(config, &load->acl_error);
}

static void gather_advice(struct load *load, const struct config *config, const struct acl *acl)
{
    advice_on_actions(config, &load->faults, &load->warnings);
    if (acl)
        advice_on_acl(acl, &config->policy, &load->node, &load->warnings);
}

static void log_advice(struct load *load)
{
    for (size_t i = 0; i < load->faults.count; i++)
        log_error("%s; this action will not run", load->faults.items[i]);
    for (size_t i = 0; i < load->warnings.count; i++)
        log_warning("%s", load->warnings.items[i]);
}

static void run_load(struct task *task)
{
    struct load *load = (struct load *)task;
    load->files_differ = watch_files_differ(load->watch);
    if (load->only_polls && !load->files_differ)
        return;
    load->has_read = true;
    struct strlist sources = {0};
    load->config = config_load(load->last->file, &sources, &load->config_error);
    const struct config *config = load->config ? load->config : load->last;
    watch_and_load_acl(load, config, &sources);
    gather_advice(load, config, load->acl);
}

static void keep_directory(char **setting, const char *in_use)
{
    if (strcmp(*setting, in_use) == 0)
        return;
    log_warning("moving from %s to %s needs a restart", in_use, *setting);
    free(*setting);
    *setting = xstrdup(in_use);
}

/* Takes over the ACL, which may be NULL. */
static void set_acl(struct reloader *reloader, struct acl *acl, const char *why_not)
{
    struct policy *policy = &(*reloader->config)->policy;
    acl_free(policy->acl);
    policy->acl = acl;
    if (!acl)
        log_error("%s; refusing everyone until the ACL is mended", why_not);
}

static void note_polling(struct reloader *reloader, bool must_poll)
{
    if (must_poll && !reloader->must_poll)
        log_warning("inotify cannot watch every file, so they are checked each second");
    reloader->must_poll = must_poll;
}

/* Whether they differ from the last. Each may be empty. */
static bool note_errors(struct reloader *reloader, const char *of_config, const char *of_acl)
{
    char *errors = *of_config || *of_acl ? xasprintf("%s\n%s", of_config, of_acl) : NULL;
    bool are_news = !errors || !reloader->errors || strcmp(errors, reloader->errors) != 0;
    free(reloader->errors);
    reloader->errors = errors;
    if (are_news)
        reloader->retry_ms = RETRY_FIRST_MS;
    return are_news;
}

static void put_in_force(struct reloader *reloader, struct load *load)
{
    bool is_whole = load->config && load->acl;
    reloader->has_failed = !load->config;
    if (load->config) {
        keep_directory(&load->config->fronts.state_dir, load->last->fronts.state_dir);
        keep_directory(&load->config->fronts.runtime_dir, load->last->fronts.runtime_dir);
        config_free(*reloader->config);
        *reloader->config = config_share(load->config);
    } else {
        log_error("%s; the last good configuration stays in force", load->config_error.text);
    }
    set_acl(reloader, load->acl, load->acl_error.text);
    load->acl = NULL;
    fronts_reload(reloader->fronts, &(*reloader->config)->fronts);
    reloader->on_reload(reloader->context);
    log_advice(load);
    log_info(is_whole ? "reloaded" : "reloaded in part");
}

static void finish_load(struct task *task, enum task_end end)
{
    struct load *load = (struct load *)task;
    struct reloader *reloader = load->reloader;
    const char *stall = "the configuration has changed, and cannot be read just now";
    if (end == TASK_DONE && load->has_read) {
        note_polling(reloader, load->must_poll);
        if (note_errors(reloader, load->config ? "" : load->config_error.text,
                        load->acl ? "" : load->acl_error.text) ||
            load->is_asked || load->files_differ)
            put_in_force(reloader, load);
    } else if (end != TASK_DONE && load->is_asked && note_errors(reloader, "", stall)) {
        set_acl(reloader, NULL, stall);
        fronts_reload(reloader->fronts, &(*reloader->config)->fronts);
        reloader->on_reload(reloader->context);
    }
}

static void go_on_watching(struct reloader *reloader)
{
    watch_resume(reloader->watch);
    struct timeval span = clock_timeval(reloader->errors ? reloader->retry_ms : POLL_MS);
    if (reloader->retry_ms < RETRY_MAX_MS)
        reloader->retry_ms *= 2;
    if (reloader->is_asked)
        event_active(reloader->timer, EV_TIMEOUT, 0);
    else if (reloader->errors || reloader->must_poll)
        evtimer_add(reloader->timer, &span);
}

static void free_load(struct task *task)
{
    struct load *load = (struct load *)task;
    load->reloader->load = NULL;
    go_on_watching(load->reloader);
    config_free(load->last);
    config_free(load->config);
    acl_free(load->acl);
    strlist_free(&load->faults);
    strlist_free(&load->warnings);
    free(load);
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct reloader *reloader = context;
    if (reloader->load)
        return;
    watch_pause(reloader->watch);
    reloader->load = xcalloc(1, sizeof *reloader->load);
    *reloader->load = (struct load){{run_load, finish_load, .release = free_load},
                                    reloader,
                                    reloader->watch,
                                    config_share(*reloader->config),
                                    identity_as_caller(fronts_identity(reloader->fronts)),
                                    reloader->is_asked,
                                    .only_polls = !reloader->is_asked && !reloader->errors};
    reloader->is_asked = false;
    worker_add(reloader->worker, &reloader->load->task);
}

void reloader_reload(struct reloader *reloader)
{
    reloader->is_asked = true;
    event_active(reloader->timer, EV_TIMEOUT, 0);
}

static void on_change(void *context)
{
    reloader_reload(context);
}

struct reloader *reloader_new(struct event_base *loop, struct config **config,
                              struct strlist *sources, struct fronts *fronts,
                              void (*on_reload)(void *context), void *context)
{
    struct reloader *reloader = xcalloc(1, sizeof *reloader);
    *reloader = (struct reloader){config,
                                  fronts,
                                  on_reload,
                                  context,
                                  watch_new(loop, on_change, reloader),
                                  worker_new(loop, STALL_MS, NULL, NULL),
                                  .timer = evtimer_new(loop, on_timer, reloader)};
    struct load load = {.watch = reloader->watch};
    watch_and_load_acl(&load, *config, sources);
    note_polling(reloader, load.must_poll);
    set_acl(reloader, load.acl, load.acl_error.text);
    const struct strlist *left_out = &(*config)->left_out;
    note_errors(reloader, left_out->count ? left_out->items[0] : "",
                load.acl ? "" : load.acl_error.text);
    go_on_watching(reloader);
    return reloader;
}

void reloader_finish(struct reloader *reloader)
{
    worker_finish(reloader->worker);
}

void reloader_free(struct reloader *reloader)
{
    worker_free(reloader->worker);
    event_free(reloader->timer);
    if (!reloader->load) /* which a stalled thread may still use */
        watch_free(reloader->watch);
    free(reloader->errors);
    free(reloader);
}

void reloader_log_advice(const struct reloader *reloader)
{
    const struct config *config = *reloader->config;
    struct load load = {.node = identity_as_caller(fronts_identity(reloader->fronts))};
    gather_advice(&load, config, config->policy.acl);
    log_advice(&load);
    strlist_free(&load.faults);
    strlist_free(&load.warnings);
}

void reloader_list_troubles(const struct reloader *reloader, struct strlist *troubles)
{
    if ((*reloader->config)->left_out.count)
        strlist_add(troubles, "a broken file in actions.d is left out");
    else if (reloader->has_failed)
        strlist_add(troubles, "the configuration is broken; the last good one is in force");
    if (fronts_are_outdated(reloader->fronts))
        strlist_add(troubles, "the TLS files or listen addresses cannot be used; the last good "
                              "ones are in force");
}

bool reloader_keeps_last_good(const struct reloader *reloader)
{
    return reloader->has_failed || fronts_are_outdated(reloader->fronts);
}
