/* Runs a selection and gives its result as one string to compare. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/files.h"
#include "tests/unit/unit.h"
#include "trigger/targets/select.h"

struct query {
    const char *target;
    const char *excluded;
    const char *inventory; /* its text */
    const char *domain;
    bool detailed; /* "name(address port certname proxy)" for each host */
};

static inline void describe_host(struct buffer *out, const struct host *host, bool detailed)
{
    buffer_printf(out, "%s%s", out->length ? " " : "", host->name);
    if (detailed)
        buffer_printf(out, "(%s %d %s%s%s%s%s)", host_address(host), host->port,
                      host_certname(host), host->proxy ? " " : "", host->proxy ? host->proxy : "",
                      host->problem ? "; " : "", host->problem ? host->problem : "");
}

/* The names between blanks, or "error: " and the cause. It lasts until the next call. */
static inline const char *selected(struct query query)
{
    static struct buffer result;
    struct selection selection = {.domain = query.domain};
    int fd = memfd_create("inventory", 0);
    strlist_add(&selection.targets, query.target);
    if (query.excluded)
        strlist_add(&selection.excluded, query.excluded);
    if (query.inventory) {
        assert_true(file_write_all(fd, query.inventory, strlen(query.inventory)));
        strlist_take(&selection.sources, xasprintf("/proc/self/fd/%d", fd));
    }
    struct hosts hosts;
    struct error error;
    buffer_free(&result);
    if (!select_hosts(&selection, &hosts, &error))
        buffer_printf(&result, "error: %s", error.text);
    for (size_t i = 0; i < hosts.count; i++)
        describe_host(&result, &hosts.items[i], query.detailed);
    hosts_free(&hosts);
    strlist_free(&selection.targets);
    strlist_free(&selection.excluded);
    strlist_free(&selection.sources);
    close(fd);
    return buffer_text(&result);
}

#define assert_selects(expected, ...)                                                              \
    assert_string_equal(selected((struct query){.target = __VA_ARGS__}), expected)

#define assert_refused(cause, ...)                                                                 \
    do {                                                                                           \
        const char *outcome = selected((struct query){.target = __VA_ARGS__});                     \
        assert_contains(outcome, "error: ");                                                       \
        assert_contains(outcome, cause);                                                           \
    } while (0)
