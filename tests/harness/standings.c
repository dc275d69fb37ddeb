/*
 * standings LISTEN CA CERT KEY CRL DIRECTORY COUNT: a listener that only shows what
 * fronts_standing() says. Each line has a letter for every caller that has connected, a space, and
 * one for each of the serials 1 to COUNT, recorded without an issuer. HUP reloads, and TERM stops.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "listener/root/fronts/fronts.h"

struct driver {
    struct event_base *loop;
    struct fronts *fronts;
    struct fronts_settings settings;
    struct caller *callers;
    size_t caller_count;
    long serial_count;
};

static void show(void *context)
{
    static const char letters[] = {
        [STANDING_UNKNOWN] = 'U', [STANDING_GOOD] = 'G', [STANDING_REVOKED] = 'R'};
    struct driver *driver = context;
    for (size_t i = 0; i < driver->caller_count; i++)
        putchar(letters[fronts_standing(driver->fronts, &driver->callers[i])]);
    putchar(' ');
    for (long serial = 1; serial <= driver->serial_count; serial++) {
        struct caller caller = {0};
        snprintf(caller.serial, sizeof caller.serial, "%0*lX", serial > 0xff ? 4 : 2, serial);
        putchar(letters[fronts_standing(driver->fronts, &caller)]);
    }
    putchar('\n');
    fflush(stdout);
}

static bool on_caller(void *context, struct client *client)
{
    struct driver *driver = context;
    *ARRAY_PUSH(driver->callers, driver->caller_count) = *client_caller(client);
    show(driver);
    client_end(client);
    return false;
}

static void on_untrusted(UNUSED void *context, UNUSED const struct caller *caller,
                         UNUSED const char *cause)
{
}

static void on_change(UNUSED void *context)
{
}

static void on_signal(evutil_socket_t number, UNUSED short what, void *context)
{
    struct driver *driver = context;
    int status;
    if (number == SIGTERM) {
        event_base_loopbreak(driver->loop);
    } else if (number == SIGHUP) {
        fronts_reload(driver->fronts, &driver->settings);
        show(driver);
    } else {
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
            fronts_child_ended(driver->fronts, pid, status);
    }
}

int main(int argc, char **argv)
{
    static const int numbers[] = {SIGCHLD, SIGHUP, SIGTERM};
    static const struct fronts_handler handler = {.on_caller = on_caller,
                                                  .on_untrusted = on_untrusted,
                                                  .on_change = on_change,
                                                  .on_standing = show};
    if (argc != 8)
        return EXIT_FAILURE;
    struct driver driver = {
        .fronts = fronts_new(),
        .loop = event_base_new(),
        .settings = {.listen = {argv + 1, 1},
                     .tls = {.ca = argv[2], .cert = argv[3], .key = argv[4], .crl = argv[5]},
                     .session_lifetime_ms = HOUR_MS,
                     .state_dir = argv[6],
                     .runtime_dir = argv[6]},
        .serial_count = strtol(argv[7], NULL, 10),
    };
    struct event *signals[COUNT_OF(numbers)];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        signals[i] = evsignal_new(driver.loop, numbers[i], on_signal, &driver);
        evsignal_add(signals[i], NULL);
    }
    struct error error;
    bool ok = fronts_start(driver.fronts, driver.loop, &driver.settings, &handler, &driver, &error);
    if (ok)
        event_base_dispatch(driver.loop);
    else
        fprintf(stderr, "%s\n", error.text);
    fronts_free(driver.fronts);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        event_free(signals[i]);
    event_base_free(driver.loop);
    free(driver.callers);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
