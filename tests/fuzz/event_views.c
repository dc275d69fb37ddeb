/* A list of events from a node, on its way into the view by resource and into both reports. */
#include "tests/fuzz/fuzz.h"

#include "common/base/files.h"
#include "common/base/text.h"
#include "trigger/output/digest.h"

#define HOST_COUNT 3

/* Nothing in it drives a terminal. */
static struct buffer read_report(const char *path)
{
    struct buffer text = {0};
    struct buffer escaped = {0};
    struct error error;
    REQUIRE(file_read(path, SIZE_MAX / 2, &text, &error));
    text_escape(&escaped, text.data, text.length, "\n\t");
    REQUIRE(escaped.length == text.length);
    buffer_free(&escaped);
    return text;
}

/* Outside the code blocks there are only our own words. */
static void check_markdown(struct buffer text)
{
    size_t fence = 0;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        size_t ticks = strspn(line + strspn(line, " "), "`");
        if (!fence && ticks)
            fence = ticks;
        else if (fence && ticks >= fence)
            fence = 0;
        else if (!fence)
            REQUIRE(!*line || text_made_of(line, TEXT_ALNUM "#*`:;,. "));
    }
    REQUIRE(!fence && text.length <= 65536);
    buffer_free(&text);
}

static void check_junit(struct buffer text)
{
    size_t tags = 0;
    for (const char *at = text.data; (at = strchr(at, '<')); at++)
        tags++;
    REQUIRE(tags == 5 + 4 * HOST_COUNT);
    buffer_free(&text);
}

void fuzz(const char *bytes, size_t length)
{
    static char names[HOST_COUNT][4] = {"a1", "a2", "b"};
    struct hosts hosts = {
        (struct host[]){{.name = names[0]}, {.name = names[1]}, {.name = names[2]}}, HOST_COUNT};
    struct strlist paths = {0};
    strlist_add(&paths, fuzz_file("report.md", "", 0));
    strlist_add(&paths, fuzz_file("report.xml", "", 0));
    struct changes changes = {.hosts = &hosts};
    struct report_files files = {0};
    struct error error;
    REQUIRE(report_files_open(&files, &paths, HOST_COUNT, &error));

    json_t *lists = json_loadb(length ? bytes : "", length, 0, NULL);
    for (size_t host = 0; host < HOST_COUNT; host++) {
        struct answer answer = {.result.outcome = host ? OUTCOME_FAILED : OUTCOME_OK};
        struct buffer packed = {0};
        events_pack_json(&packed, json_array_get(lists, host));
        answer_add_events(&answer, &packed);
        spool_add(&answer.output[OUTPUT_STDERR], bytes, length);
        answer.result.event_counts = host < 2 ? xcalloc(1, sizeof(struct event_counts)) : NULL;
        changes_add(&changes, host, &answer);
        report_files_add(&files, &hosts, host, &answer);
        buffer_free(&packed);
        answer_free(&answer);
    }
    json_decref(lists);
    changes_arrange(&changes);
    struct digest digest = {.hosts = &hosts,
                            .counts = (size_t[OUTCOME_COUNT]){0},
                            .totals = &(struct event_counts){0},
                            .changes = &changes};
    REQUIRE(report_files_write(&files, digest, &error));
    check_markdown(read_report(paths.items[0]));
    check_junit(read_report(paths.items[1]));
    report_files_free(&files);
    changes_free(&changes);
    strlist_free(&paths);
}
