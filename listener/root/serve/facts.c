#include "listener/root/serve/facts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "build_settings.h"
#include "common/base/text.h"
#include "common/base/words.h"
#include "common/protocol/condition.h"
#include "listener/root/engine/agent.h"
#include "listener/root/serve/site_facts.h"

#define MEBIBYTE (UINT64_C(1) << 20)

static const char *const built_in[] = {"hostname",
                                       "os",
                                       "os_version",
                                       "os_name",
                                       "kernel",
                                       "architecture",
                                       "cpus",
                                       "boot_id",
                                       "uptime_seconds",
                                       "load1",
                                       "load5",
                                       "load15",
                                       "memory_total_mb",
                                       "memory_available_mb",
                                       "disk_total_mb",
                                       "disk_free_mb",
                                       "disk_used_percent",
                                       "last_run",
                                       "last_run_age_seconds",
                                       "held",
                                       "disabled",
                                       "groups",
                                       "rouse_version"};

static void set_count(struct strmap *facts, const char *name, uint64_t count)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, count);
    strmap_set(facts, name, text);
}

/* The rest of the line that starts with `key`, unquoted; to be freed. Or NULL. */
static char *find_in_file(const char *path, const char *key)
{
    struct error error;
    struct textfile file;
    if (!textfile_open(&file, path, &error))
        return NULL;
    char *value = NULL;
    for (char *line; !value && (line = textfile_next(&file));)
        if (text_starts(line, key))
            value = words_unquote(text_trim(line + strlen(key)));
    textfile_close(&file);
    return value;
}

static void add_system(struct strmap *facts)
{
    static const char *const release[][2] = {
        {"os", "ID="}, {"os_version", "VERSION_ID="}, {"os_name", "PRETTY_NAME="}};
    const char *path =
        access("/etc/os-release", F_OK) == 0 ? "/etc/os-release" : "/usr/lib/os-release";
    struct utsname names;
    uname(&names);
    strmap_set(facts, "hostname", names.nodename);
    for (size_t i = 0; i < COUNT_OF(release); i++) {
        char *value = find_in_file(path, release[i][1]);
        if (value)
            strmap_set(facts, release[i][0], value);
        free(value);
    }
    strmap_set(facts, "kernel", names.release);
    strmap_set(facts, "architecture", names.machine);
    set_count(facts, "cpus", (uint64_t)get_nprocs());
    strmap_set(facts, "boot_id", clock_boot_id());
}

static void add_load(struct strmap *facts)
{
    static const char *const loads[] = {"load1", "load5", "load15"};
    struct sysinfo system;
    sysinfo(&system);
    set_count(facts, "uptime_seconds", (uint64_t)system.uptime);
    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        char load[24];
        snprintf(load, sizeof load, "%.2f", (double)system.loads[i] / (1 << SI_LOAD_SHIFT));
        strmap_set(facts, loads[i], load);
    }
    set_count(facts, "memory_total_mb", (uint64_t)system.totalram * system.mem_unit / MEBIBYTE);
    char *available_kb = find_in_file("/proc/meminfo", "MemAvailable:");
    if (available_kb)
        set_count(facts, "memory_available_mb", strtoull(available_kb, NULL, 10) / 1024);
    free(available_kb);
}

static void add_disk(struct strmap *facts)
{
    struct statvfs disk;
    if (statvfs("/", &disk) != 0)
        return;
    uint64_t used = disk.f_blocks - disk.f_bfree;
    uint64_t usable = used + disk.f_bavail;
    set_count(facts, "disk_total_mb", (uint64_t)disk.f_blocks * disk.f_frsize / MEBIBYTE);
    set_count(facts, "disk_free_mb", (uint64_t)disk.f_bavail * disk.f_frsize / MEBIBYTE);
    if (usable)
        set_count(facts, "disk_used_percent", (used * 100 + usable - 1) / usable); /* as df does */
}

static void add_rouse(struct strmap *facts, const struct config *config,
                      const struct ledger *ledger)
{
    struct last_run last = {0};
    if (config_engine(config))
        last.outcome = agent_last_outcome(config_engine(config), &last.ended_at);
    last = ledger_last_run(ledger, last);
    int64_t age_ms = clock_wall_ms() - last.ended_at;
    strmap_set(facts, "last_run", last.ended_at ? outcome_name(last.outcome) : "never");
    if (last.ended_at)
        set_count(facts, "last_run_age_seconds", age_ms > 0 ? (uint64_t)(age_ms / SECOND_MS) : 0);
    char *groups = strlist_join(&config->policy.groups, ",");
    strmap_set(facts, "groups", groups);
    free(groups);
    strmap_set(facts, "rouse_version", ROUSE_VERSION);
}

static void add_holds(struct strmap *facts, const struct config *config, const struct queue *queue)
{
    struct error ignored;
    const struct puppet *puppet = config_engine(config);
    bool disabled = queue->disable || (puppet && agent_state(puppet, config->fronts.state_dir,
                                                             &ignored) == AGENT_DISABLED);
    strmap_set(facts, "held", queue->hold ? "true" : "false");
    strmap_set(facts, "disabled", disabled ? "true" : "false");
}

static bool is_built_in(const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        if (strlen(built_in[i]) == length && strncasecmp(built_in[i], name, length) == 0)
            return true;
    return false;
}

struct facts facts_gather(const struct config *config, const struct ledger *ledger,
                          const struct queue *queue, bool with_site_facts)
{
    struct facts facts = {0};
    add_system(&facts.values);
    add_load(&facts.values);
    add_disk(&facts.values);
    add_rouse(&facts.values, config, ledger);
    add_holds(&facts.values, config, queue);
    if (!with_site_facts)
        return facts;
    struct buffer problems = {0};
    struct strmap site = site_facts_gather(config->facts_dir, &problems);
    for (size_t i = 0; i < site.count; i++)
        if (!strmap_has(&facts.values, site.items[i].name))
            strmap_add(&facts.values, site.items[i].name, site.items[i].value);
    facts.problems = problems.data;
    strmap_free(&site);
    return facts;
}

void facts_free(struct facts *facts)
{
    if (!facts)
        return;
    strmap_free(&facts->values);
    free(facts->problems);
    free(facts);
}

static bool names_built_in_only(const struct strlist *texts)
{
    for (size_t i = 0; i < texts->count; i++)
        if (!is_built_in(texts->items[i], condition_fact_length(texts->items[i])))
            return false;
    return true;
}

bool facts_built_in_suffice(const struct request *request)
{
    return names_built_in_only(&request->names) && names_built_in_only(&request->where);
}

/* The list as a whole, or any one group. */
static bool groups_match(const char *pattern, const char *groups)
{
    bool matches = strcasecmp(pattern, "all") == 0 || text_glob(pattern, groups, true);
    char *copy = xstrdup(groups);
    for (char *rest = copy, *group; !matches && (group = strsep(&rest, ","));)
        matches = text_glob(pattern, group, true);
    free(copy);
    return matches;
}

static bool holds(const struct condition *condition, const char *name, const char *value)
{
    if (condition_is_numeric(condition))
        return condition_holds_for_number(condition, value);
    bool matches = strcmp(name, "groups") == 0 ? groups_match(condition->value, value)
                                               : text_glob(condition->value, value, true);
    return matches == (condition->comparison == COMPARISON_MATCHES);
}

/* `ok`, or a refusal. */
static struct result judge_condition(const struct facts *facts, const char *text)
{
    struct condition condition;
    struct error error;
    if (!condition_parse(text, &condition, &error))
        return result_saying(OUTCOME_INVALID, "%s", error.text);
    char *name = text_lower(xstrndup(text, condition.fact_length));
    const char *value = strmap_get(&facts->values, name);
    struct result result = {.outcome = OUTCOME_OK};
    if (!value && facts->problems && !is_built_in(name, condition.fact_length))
        result_set(&result, OUTCOME_BUSY, "cannot tell whether %s: %s", text, facts->problems);
    else if (!value)
        result_set(&result, OUTCOME_UNMATCHED, "this node has no fact \"%s\"", name);
    else if (condition_is_numeric(&condition) && !condition_is_number(value))
        result_set(&result, OUTCOME_INVALID, "%s is not a plain number here", name);
    else if (!holds(&condition, name, value))
        result_set(&result, OUTCOME_UNMATCHED, "%s does not hold here", text);
    free(name);
    return result;
}

bool facts_match(const struct facts *facts, const struct strlist *conditions,
                 struct result *refusal)
{
    *refusal = (struct result){.outcome = OUTCOME_OK};
    for (size_t i = 0; i < conditions->count && refusal->outcome != OUTCOME_UNMATCHED; i++) {
        struct result result = judge_condition(facts, conditions->items[i]);
        if (result.outcome != OUTCOME_OK) {
            result_free(refusal);
            *refusal = result;
        }
    }
    return refusal->outcome == OUTCOME_OK;
}
