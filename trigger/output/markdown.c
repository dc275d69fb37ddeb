#include "trigger/output/markdown.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/units.h"
#include "trigger/output/buckets.h"
#include "trigger/output/change_view.h"
#include "trigger/output/event_text.h"
#include "trigger/output/lines.h"
#include "trigger/output/wording.h"
#include "trigger/targets/fold.h"

/* GitHub takes 65,536 characters. The rest is for our own headings, and for the pipeline's. */
#define SECTIONS_MAX ((size_t)60000)
#define LINE_WIDTH_MAX 1000
#define FENCE_MIN 3

/* Fewer lines of each block are tried, until all blocks fit. */
static const size_t lines_tried[] = {SIZE_MAX, 40, 10, 2};

/* The contents of one code block. */
struct section {
    struct buffer text;
    size_t room;
    size_t fence; /* longer than any run of backticks in the text */
    size_t left_out;
};

static size_t size_of(const struct section *section)
{
    return section->text.length + 2 * section->fence;
}

/* Adds whole lines if there is room for all of them, and frees them. */
static void add_entry(struct section *section, struct buffer *entry)
{
    struct buffer clipped = {0};
    for (char *rest = entry->data, *line; (line = strsep(&rest, "\n")) && rest;) {
        /* Some bots obey a line such as "/approve" even in a code block. */
        buffer_add_text(&clipped, *line == '/' ? " " : "");
        lines_clip(&clipped, line, LINE_WIDTH_MAX);
        buffer_add_char(&clipped, '\n');
    }
    size_t fence = section->fence > FENCE_MIN ? section->fence : FENCE_MIN;
    for (const char *at = buffer_text(&clipped); (at = strchr(at, '`')); at += strspn(at, "`"))
        fence = strspn(at, "`") >= fence ? strspn(at, "`") + 1 : fence;
    if (section->text.length + clipped.length + 2 * fence <= section->room) {
        buffer_add(&section->text, clipped.data, clipped.length);
        section->fence = fence;
    } else {
        section->left_out++;
    }
    buffer_free(&clipped);
    buffer_free(entry);
}

/* Whether another try is called for, in which case the section is emptied for it. */
static bool must_shorten(struct section *section, size_t tried)
{
    if (!section->left_out || tried + 1 == COUNT_OF(lines_tried))
        return false;
    buffer_free(&section->text);
    *section = (struct section){.room = section->room};
    return true;
}

static struct section describe_blocks(const struct changes *changes, size_t first, size_t end,
                                      size_t room)
{
    struct section section = {.room = room};
    struct change_view view = change_view_for(changes, OUTPUT_STDOUT);
    view.width = SIZE_MAX;
    view.painted = false;
    /* A line gets its colour only if the sign is its first character. */
    view.signs_first = true;
    size_t tried = 0;
    do {
        view.lines_max = lines_tried[tried];
        for (size_t at = first; at < end;) {
            struct buffer entry = {0};
            at = change_view_add(&entry, &view, at);
            add_entry(&section, &entry);
        }
    } while (must_shorten(&section, tried++));
    return section;
}

static void add_last_lines(struct buffer *out, const struct spool *spool, size_t most)
{
    struct buffer text = spool_contents(spool);
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++)
        count += text.data[i] == '\n';
    if (count > most)
        buffer_printf(out, "    [%zu line%s left out]\n", count - most,
                      wording_plural(count - most));
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n")) && rest; count--)
        if (count <= most)
            buffer_printf(out, "    %s\n", line);
    buffer_free(&text);
}

static struct buckets fold_hosts(const struct digest *digest)
{
    struct buckets buckets = {0};
    for (size_t host = 0; host < digest->hosts->count; host++) {
        const struct digest_host *entry = &digest->entries[host];
        struct spool output[OUTPUT_STREAM_COUNT] = {0};
        struct buffer text = entry->by_resource ? (struct buffer){0} : spool_contents(&entry->text);
        spool_add(&output[OUTPUT_STDOUT], text.data, text.length);
        buffer_free(&text);
        buckets_add(&buckets, host, digest->hosts->items[host].name, entry->outcome,
                    xstrdup(entry->cause ? entry->cause : ""), output);
    }
    buckets_sort(&buckets);
    return buckets;
}

/* The worst first: here it is the end that may be left out. */
static struct section describe_hosts(const struct digest *digest, size_t room)
{
    struct section section = {.room = room};
    struct buckets buckets = fold_hosts(digest);
    size_t tried = 0;
    do {
        for (size_t i = buckets.count; i--;) {
            const struct bucket *bucket = buckets.items[i];
            struct buffer entry = {0};
            char *names = fold_names(bucket->names, bucket->count);
            struct buffer shown = {0};
            lines_clip(&shown, names, LINE_WIDTH_MAX / 2);
            buffer_printf(&entry, "%s: %s%s%s\n", shown.data, outcome_name(bucket->outcome),
                          *bucket->detail ? ": " : "", bucket->detail);
            add_last_lines(&entry, &bucket->output[OUTPUT_STDOUT], lines_tried[tried]);
            add_entry(&section, &entry);
            buffer_free(&shown);
            free(names);
        }
    } while (must_shorten(&section, tried++));
    buckets_free(&buckets);
    return section;
}

static void put_fence(FILE *out, const struct section *section)
{
    for (size_t i = 0; i < section->fence; i++)
        fputc('`', out);
}

/* Frees the section. */
static void put_section(FILE *out, const char *heading, const char *language,
                        struct section *section)
{
    if (section->text.length || section->left_out)
        fprintf(out, "\n#### %s\n", heading);
    if (section->text.length) {
        fputc('\n', out);
        put_fence(out, section);
        fprintf(out, "%s\n%s", language, section->text.data);
        put_fence(out, section);
        fputc('\n', out);
    }
    if (section->left_out)
        fprintf(out, "\n**%zu more did not fit here.** `rouse show` has them all.\n",
                section->left_out);
    buffer_free(&section->text);
}

static void put_summary(FILE *out, const struct digest *digest)
{
    size_t total = digest->hosts->count;
    fprintf(out, "### %zu host%s", total, wording_plural(total));
    const char *separator = ": ";
    for (size_t place = 0; place < OUTCOME_COUNT; place++) {
        enum outcome outcome = wording_order(place);
        if (!digest->counts[outcome])
            continue;
        fprintf(out, "%s%zu %s", separator, digest->counts[outcome], outcome_name(outcome));
        separator = ", ";
    }
    struct buffer totals = {0};
    event_text_add_counts(&totals, digest->totals);
    fprintf(out, "\n\n%s%s", buffer_text(&totals), totals.length ? ". " : "");
    buffer_free(&totals);
    if (digest->job)
        fprintf(out, "Job `%s`.", digest->job->text);
    fputc('\n', out);
}

void markdown_write(FILE *out, const struct digest *digest)
{
    const struct changes *changes = digest->changes;
    struct section failures =
        describe_blocks(changes, changes->first_failure, changes->block_count, SECTIONS_MAX / 4);
    size_t room = SECTIONS_MAX - size_of(&failures);
    struct section hosts = describe_hosts(digest, changes->first_failure ? room / 3 : room);
    struct section rest =
        describe_blocks(changes, 0, changes->first_failure, room - size_of(&hosts));
    rest.left_out += changes->left_out;
    put_summary(out, digest);
    put_section(out, "Changes", "diff", &rest);
    put_section(out, "Failures", "text", &failures);
    put_section(out, "Hosts", "text", &hosts);
}
