#include "trigger/output/junit.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/text.h"

enum case_kind {
    CASE_PASSED,
    CASE_FAILURE, /* it ran and failed */
    CASE_ERROR,   /* it could not be run, or its end is not known */
    CASE_SKIPPED,
};
#define CASE_KIND_COUNT (CASE_SKIPPED + 1)

static enum case_kind kind_of(enum outcome outcome)
{
    if (outcome == OUTCOME_SKIPPED || outcome == OUTCOME_UNMATCHED)
        return CASE_SKIPPED;
    if (outcome_kind(outcome) == OUTCOME_KIND_GOOD)
        return CASE_PASSED;
    return outcome_kind(outcome) == OUTCOME_KIND_FAILED ? CASE_FAILURE : CASE_ERROR;
}

/* For text that is safe to print, and so has no control character that XML forbids. */
static void put_text(FILE *out, const char *text)
{
    static const char *const entities[] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&quot;"};
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        if (byte < COUNT_OF(entities) && entities[byte]) {
            fputs(entities[byte], out);
        } else if (byte == 0xef && (text_starts(text, "\xef\xbf\xbe") ||
                                    text_starts(text, "\xef\xbf\xbf"))) { /* it forbids these too */
            fputs(text[2] == '\xbe' ? "\\ufffe" : "\\uffff", out);
            text += 2;
        } else if (byte == '[' && text_starts(text, "[[ATTACHMENT|")) {
            fputs("[ ", out); /* Jenkins and GitLab would attach the file that follows */
        } else {
            fputc(byte, out);
        }
    }
}

static void put_time(FILE *out, int64_t span_ms)
{
    span_ms = span_ms > 0 ? span_ms : 0;
    fprintf(out, " time=\"%" PRId64 ".%03" PRId64 "\"", span_ms / SECOND_MS, span_ms % SECOND_MS);
}

static void put_case(FILE *out, const char *name, const struct digest_host *entry)
{
    static const char *const elements[CASE_KIND_COUNT] = {"system-out", "failure", "error",
                                                          "skipped"};
    enum case_kind kind = kind_of(entry->outcome);
    const char *outcome = outcome_name(entry->outcome);
    const char *cause = entry->cause ? entry->cause : "";
    fputs("    <testcase classname=\"rouse\" name=\"", out);
    put_text(out, name);
    fputc('"', out);
    put_time(out, entry->duration_ms);
    fprintf(out, ">\n      <%s", elements[kind]);
    if (kind == CASE_FAILURE || kind == CASE_ERROR)
        fprintf(out, " type=\"%s\"", outcome);
    if (kind != CASE_PASSED) {
        fputs(" message=\"", out);
        put_text(out, *cause ? cause : outcome);
        fputc('"', out);
    }
    fprintf(out, ">%s%s", outcome, *cause ? ": " : "");
    put_text(out, cause);
    fputc('\n', out);
    struct buffer text = spool_contents(&entry->text);
    put_text(out, buffer_text(&text));
    buffer_free(&text);
    fprintf(out, "</%s>\n    </testcase>\n", elements[kind]);
}

void junit_write(FILE *out, const struct digest *digest)
{
    size_t counts[CASE_KIND_COUNT] = {0};
    for (size_t host = 0; host < digest->hosts->count; host++)
        counts[kind_of(digest->entries[host].outcome)]++;
    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite "
            "name=\"rouse%s%s\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\"",
            digest->job ? " " : "", digest->job ? digest->job->text : "", digest->hosts->count,
            counts[CASE_FAILURE], counts[CASE_ERROR], counts[CASE_SKIPPED]);
    put_time(out, digest->duration_ms);
    fputs(">\n", out);
    for (size_t host = 0; host < digest->hosts->count; host++)
        put_case(out, digest->hosts->items[host].name, &digest->entries[host]);
    fputs("  </testsuite>\n</testsuites>\n", out);
}
