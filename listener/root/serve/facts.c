#include "listener/root/serve/facts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "build_settings.h"
#include "common/base/text.h"
#include "common/base/words.h"
#include "common/protocol/wire.h"
#include "listener/root/serve/ledger.h"
#include "listener/root/serve/result.h"
#include "listener/root/serve/site_facts.h"
#include "listener/root/serve/warden.h"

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
                                       "groups",
                                       "rouse_version"};

static void set_count(json_t *facts, const char *name, uint64_t count)
{
    json_object_set_new(facts, name, json_sprintf("%" PRIu64, count));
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

static void add_system(json_t *facts)
{
    static const char *const release[][2] = {
        {"os", "ID="}, {"os_version", "VERSION_ID="}, {"os_name", "PRETTY_NAME="}};
    const char *path =
        access("/etc/os-release", F_OK) == 0 ? "/etc/os-release" : "/usr/lib/os-release";
    struct utsname names;
    uname(&names);
    wire_set_text(facts, "hostname", names.nodename);
    for (size_t i = 0; i < COUNT_OF(release); i++) {
        char *value = find_in_file(path, release[i][1]);
        wire_set_text(facts, release[i][0], value);
        free(value);
    }
    wire_set_text(facts, "kernel", names.release);
    wire_set_text(facts, "architecture", names.machine);
    set_count(facts, "cpus", (uint64_t)get_nprocs());
    wire_set_text(facts, "boot_id", store_boot_id());
}

static void add_load(json_t *facts)
{
    static const char *const loads[] = {"load1", "load5", "load15"};
    struct sysinfo system;
    sysinfo(&system);
    set_count(facts, "uptime_seconds", (uint64_t)system.uptime);
    for (size_t i = 0; i < COUNT_OF(loads); i++)
        json_object_set_new(facts, loads[i],
                            json_sprintf("%.2f", (double)system.loads[i] / (1 << SI_LOAD_SHIFT)));
    set_count(facts, "memory_total_mb", (uint64_t)system.totalram * system.mem_unit / MEBIBYTE);
    char *available_kb = find_in_file("/proc/meminfo", "MemAvailable:");
    if (available_kb)
        set_count(facts, "memory_available_mb", strtoull(available_kb, NULL, 10) / 1024);
    free(available_kb);
}

static void add_disk(json_t *facts)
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

static void add_rouse(json_t *facts)
{
    json_t *last = ledger_last_run();
    int64_t age_ms = clock_wall_ms() - wire_number(last, "ended_at", 0);
    wire_set_text(facts, "last_run", last ? wire_text(last, "outcome") : "never");
    if (last)
        set_count(facts, "last_run_age_seconds", age_ms > 0 ? (uint64_t)(age_ms / SECOND_MS) : 0);
    json_decref(last);
    char *groups = strlist_join(&warden_config()->groups, ",");
    wire_set_text(facts, "groups", groups);
    free(groups);
    wire_set_text(facts, "rouse_version", ROUSE_VERSION);
}

static bool is_built_in(const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        if (strlen(built_in[i]) == length && strncasecmp(built_in[i], name, length) == 0)
            return true;
    return false;
}

json_t *facts_gather(bool with_site_facts)
{
    json_t *facts = json_object();
    json_t *gathered = json_pack("{so}", "facts", facts);
    add_system(facts);
    add_load(facts);
    add_disk(facts);
    add_rouse(facts);
    if (!with_site_facts)
        return gathered;
    struct buffer problems = {0};
    json_t *site = site_facts_gather(warden_config()->facts_dir, &problems);
    json_object_update_missing(facts, site);
    wire_set_text(gathered, "problems", problems.data);
    json_decref(site);
    buffer_free(&problems);
    return gathered;
}

bool facts_built_in_suffice(const json_t *request)
{
    const json_t *lists[] = {json_object_get(request, "names"), json_object_get(request, "where")};
    for (size_t i = 0; i < 2; i++) {
        for (size_t j = 0; j < json_array_size(lists[i]); j++) {
            const char *text = json_string_value(json_array_get(lists[i], j));
            if (!is_built_in(text, strcspn(text, "!=")))
                return false;
        }
    }
    return true;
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

static json_t *judge_condition(const json_t *gathered, const char *condition)
{
    size_t length = strcspn(condition, "!=");
    bool negated = condition[length] == '!';
    const char *pattern = condition + length + 1 + negated;
    char *name = text_lower(xstrndup(condition, length));
    const char *value = wire_text(json_object_get(gathered, "facts"), name);
    const char *problems = wire_text(gathered, "problems");
    json_t *refusal = NULL;
    if (!value && problems && !is_built_in(name, length))
        refusal = result_line(OUTCOME_BUSY, "cannot tell whether %s: %s", condition, problems);
    else if (!value)
        refusal = result_line(OUTCOME_UNMATCHED, "this node has no fact \"%s\"", name);
    else if (negated == (strcmp(name, "groups") == 0 ? groups_match(pattern, value)
                                                     : text_glob(pattern, value, true)))
        refusal = result_line(OUTCOME_UNMATCHED, "%s does not hold here", condition);
    free(name);
    return refusal;
}

json_t *facts_judge(const json_t *gathered, const json_t *conditions)
{
    json_t *doubt = NULL;
    for (size_t i = 0; i < json_array_size(conditions); i++) {
        json_t *refusal =
            judge_condition(gathered, json_string_value(json_array_get(conditions, i)));
        if (!refusal)
            continue;
        json_decref(doubt);
        if (result_outcome(refusal) == OUTCOME_UNMATCHED)
            return refusal;
        doubt = refusal;
    }
    return doubt;
}
