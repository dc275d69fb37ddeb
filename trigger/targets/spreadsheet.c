/*
 * CSV as spreadsheets save it, with commas, semicolons or tabs. One column holds the hosts, and
 * each other column gives groups such as "role:web". Whatever is above the header is a title.
 */
#include <csv.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "trigger/targets/formats.h"
#include "trigger/targets/variables.h"

#define DELIMITERS ",;\t"
#define HEADER_WITHIN_ROWS 30
#define NO_BREAK_SPACE "\xc2\xa0"

/* Where several agree on the hosts, the first is used: it is likeliest to have the full name. */
static const char *const host_headings[] = {"certname", "fqdn", "hostname", "host", "name", "node"};

struct row {
    struct strlist cells;
    size_t filled; /* cells that are not empty */
    int line;
    bool follows_gap; /* the row above it is empty */
};

/* The rows that are not empty. */
struct table {
    struct row *rows;
    size_t count;
    struct row open;
};

static const char *cell(const struct row *row, size_t column)
{
    return column < row->cells.count ? row->cells.items[column] : "";
}

static void on_cell(void *bytes, size_t length, void *context)
{
    struct row *row = &((struct table *)context)->open;
    char *text = xstrndup(length ? bytes : "", length);
    for (char *space = text; (space = strstr(space, NO_BREAK_SPACE));)
        memset(space, ' ', strlen(NO_BREAK_SPACE));
    strlist_add(&row->cells, text_trim(text));
    row->filled += *cell(row, row->cells.count - 1) != '\0';
    free(text);
}

static void on_row_end(int terminator UNUSED, void *context)
{
    struct table *table = context;
    if (table->open.filled)
        *ARRAY_PUSH(table->rows, table->count) = table->open;
    else
        strlist_free(&table->open.cells);
    table->open = (struct row){.follows_gap = !table->open.filled};
}

static void table_free(struct table *table)
{
    for (size_t i = 0; i < table->count; i++)
        strlist_free(&table->rows[i].cells);
    strlist_free(&table->open.cells);
    free(table->rows);
}

/* A lone "#" heads a column of row numbers. */
static bool is_comment(const char *line, char delimiter)
{
    line += strspn(line, " ");
    return line[0] == '#' && line[1] != delimiter;
}

/* Reads at most `most` rows. It feeds the parser by lines, so that each row knows its own. */
static bool table_read(struct table *table, const struct textfile *file, char delimiter,
                       size_t most, struct error *error)
{
    struct csv_parser parser;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
    csv_set_delim(&parser, (unsigned char)delimiter);
    bool ok = true;
    const char *at = file->text;
    for (int line = 1; ok && *at && table->count < most; line++) {
        size_t length = strcspn(at, "\n");
        length += at[length] == '\n';
        if (!table->open.line && !is_comment(at, delimiter))
            table->open.line = line;
        if (table->open.line)
            ok = csv_parse(&parser, at, length, on_cell, on_row_end, table) == length;
        at += length;
    }
    ok = ok && csv_fini(&parser, on_cell, on_row_end, table) == 0;
    csv_free(&parser);
    return ok || error_at(error, file->name, table->open.line,
                          "a quote is stray or not closed; a cell with a quote must be quoted, "
                          "and the quote doubled");
}

/* Lower is better, and 0 is not a host heading. "Host name" counts as "hostname". */
static size_t heading_rank(const char *heading, const char *wanted)
{
    if (wanted)
        return strcasecmp(heading, wanted) == 0;
    if (strcasecmp(heading, "host name") == 0 || strcasecmp(heading, "host_name") == 0)
        heading = "hostname";
    for (size_t i = 0; i < COUNT_OF(host_headings); i++)
        if (strcasecmp(heading, host_headings[i]) == 0)
            return i + 1;
    return 0;
}

static bool find_host_column(const struct row *row, const char *wanted, size_t *column)
{
    size_t best = 0;
    for (size_t i = 0; i < row->cells.count; i++) {
        size_t rank = heading_rank(cell(row, i), wanted);
        if (rank && (!best || rank < best)) {
            best = rank;
            *column = i;
        }
    }
    return best;
}

static size_t count_likely_hosts(const struct row *row)
{
    size_t count = 0;
    for (size_t i = 0; i < row->cells.count; i++)
        count += hostname_is_likely(cell(row, i));
    return count;
}

/* "node" may also be a role or a host, as in the row "web1,node" or the list "web1", "node". */
static bool is_header(const struct table *table, size_t at, const char *wanted)
{
    const struct row *row = &table->rows[at];
    size_t column = 0;
    if (!find_host_column(row, wanted, &column))
        return false;
    if (wanted)
        return true;
    if (row->filled == 1 && at) {
        const char *above = cell(&table->rows[at - 1], column);
        return !hostname_is_likely(above) || strchr(above, ' ');
    }
    return !count_likely_hosts(row) ||
           (at + 1 < table->count && hostname_is_likely(cell(&table->rows[at + 1], column)));
}

static bool is_convincing(const struct table *table, size_t at)
{
    const struct row *row = &table->rows[at];
    for (size_t i = 0; i < row->cells.count; i++)
        if (strpbrk(cell(row, i), "=[") || strstr(cell(row, i), ": "))
            return false;
    return count_likely_hosts(row) + 1 < row->filled && at + 1 < table->count &&
           table->rows[at + 1].cells.count > 1;
}

/* The widest candidate wins, since a title may be a heading's word too. */
struct spreadsheet_header spreadsheet_find_header(const struct textfile *file, const char *column)
{
    struct spreadsheet_header best = {0};
    for (const char *delimiter = DELIMITERS; *delimiter; delimiter++) {
        struct table table = {0};
        struct error unused; /* the rows before a fault are enough, and reading will report it */
        table_read(&table, file, *delimiter, HEADER_WITHIN_ROWS, &unused);
        for (size_t at = 0; at < table.count; at++) {
            const struct row *row = &table.rows[at];
            if (row->filled <= best.headings || !is_header(&table, at, column))
                continue;
            best = (struct spreadsheet_header){row->line, *delimiter, row->filled, at == 0,
                                               is_convincing(&table, at)};
            if (row->filled > 1)
                break;
        }
        table_free(&table);
    }
    return best;
}

struct reader {
    struct inventory *inventory;
    const char *name;
    const char *wanted;
    const struct row *header;
    size_t host_column;
    bool has_likely_hosts;
};

/* In an export of virtual machines, "Name" is the machine and "Host" is what it runs on. */
static bool check_columns(const struct reader *reader, const struct row *row, struct error *error)
{
    const char *host = cell(row, reader->host_column);
    size_t length = strcspn(host, ".");
    for (size_t i = 0; i < row->cells.count; i++) {
        const char *other = cell(row, i);
        if (*other && i >= reader->header->cells.count)
            return error_set(error, "the row has more cells than the header on line %d",
                             reader->header->line);
        if (*other && heading_rank(cell(reader->header, i), reader->wanted) &&
            (strcspn(other, ".") != length || strncasecmp(other, host, length) != 0))
            return error_set(error,
                             "the columns \"%s\" and \"%s\" name different hosts; say which to "
                             "use by naming the file as 'csv=%s:%s'",
                             cell(reader->header, reader->host_column), cell(reader->header, i),
                             cell(reader->header, i), reader->name);
    }
    return true;
}

/* A sum, a placeholder, or a word that could head the hosts. */
static bool is_stock_word(const char *text)
{
    static const char *const words[] = {"total", "totals", "subtotal", "sum",    "count",
                                        "tbd",   "none",   "null",     "unknown"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return true;
    return heading_rank(text, NULL);
}

/* The row may be a total, a caption, or the header of another table or in another order. */
static bool may_be_caption(const struct reader *reader, const struct row *row)
{
    const char *host = cell(row, reader->host_column);
    if (hostname_is_number(host))
        return reader->has_likely_hosts;
    if (hostname_is_likely(host))
        return false;
    if (is_stock_word(host))
        return true;
    for (size_t i = 0; i < row->cells.count; i++)
        if (*cell(row, i) &&
            strcasecmp(cell(row, i), cell(reader->header, reader->host_column)) == 0)
            return true;
    return reader->has_likely_hosts && reader->header->filled > 1 &&
           (row->filled == 1 || (row->follows_gap && !count_likely_hosts(row)));
}

static bool check_caption(const struct reader *reader, const struct row *row, struct error *error)
{
    const char *host = cell(row, reader->host_column);
    return !may_be_caption(reader, row) ||
           error_set(error,
                     "\"%.100s\" may be a host or a caption; write a host with its domain or a "
                     "final dot, and start any other row with #",
                     host);
}

/* Exports that were joined, or split into pages, repeat their header. */
static bool repeats_header(const struct reader *reader, const struct row *row)
{
    for (size_t i = 0; i < row->cells.count; i++)
        if (strcasecmp(cell(row, i), cell(reader->header, i)) != 0)
            return false;
    return *cell(row, reader->host_column);
}

/* A cell may hold several values, as in "web, cache". */
static bool add_groups(const struct reader *reader, const struct row *row, size_t column,
                       const struct ids *hosts, struct error *error)
{
    char *heading = text_lower(xstrdup(cell(reader->header, column)));
    char *values = text_lower(xstrdup(cell(row, column)));
    bool ok = true;
    if (*values)
        variables_set_own(reader->inventory, hosts, heading, cell(row, column), reader->name,
                          row->line);
    for (char *rest = values; ok && *heading && rest;) {
        const char *value = text_trim(strsep(&rest, ",;\n"));
        if (*value)
            ok = inventory_count_mentions(reader->inventory, hosts->count, error) &&
                 inventory_add_to_label(reader->inventory, heading, value, hosts, error);
    }
    free(values);
    free(heading);
    return ok;
}

static bool read_row(const struct reader *reader, const struct row *row, struct error *error)
{
    const char *host = cell(row, reader->host_column);
    if (repeats_header(reader, row))
        return true;
    if (!check_columns(reader, row, error))
        return false;
    if (!*host) {
        inventory_warn(reader->inventory, "%s:%d: the row has no host", reader->name, row->line);
        return true;
    }
    struct ids hosts = {0};
    bool ok = check_caption(reader, row, error) &&
              inventory_add_pattern(reader->inventory, host, PORT_IS_OURS, &hosts, error) &&
              inventory_add_members(reader->inventory, GROUP_ALL, &hosts, error);
    for (size_t i = 0; ok && i < row->cells.count; i++)
        ok = i == reader->host_column || add_groups(reader, row, i, &hosts, error);
    free(hosts.items);
    return ok;
}

static bool refuse_without_header(const struct textfile *file, const char *column,
                                  struct error *error)
{
    if (column)
        return error_set(error, "%s: no column is headed \"%s\"", file->name, column);
    return error_at(error, file->name, 1,
                    "no column is headed host, hostname, fqdn, certname, name or node; name the "
                    "file as 'csv=HEADING:%s', or as list:%s if every cell is a host",
                    file->name, file->name);
}

bool spreadsheet_read(struct inventory *inventory, const struct textfile *file, const char *column,
                      struct error *error)
{
    struct spreadsheet_header header = spreadsheet_find_header(file, column);
    if (!header.line)
        return refuse_without_header(file, column, error);
    struct table table = {0};
    struct reader reader = {.inventory = inventory, .name = file->name, .wanted = column};
    bool ok = table_read(&table, file, header.delimiter, SIZE_MAX, error);
    size_t first = 0;
    for (; ok && first < table.count && table.rows[first].line <= header.line; first++)
        reader.header = &table.rows[first];
    ok = ok && reader.header && find_host_column(reader.header, column, &reader.host_column);
    for (size_t at = first; ok && at < table.count; at++) {
        const char *host = cell(&table.rows[at], reader.host_column);
        reader.has_likely_hosts |= hostname_is_likely(host) && !hostname_is_number(host);
    }
    for (size_t at = first; ok && at < table.count; at++)
        ok = read_row(&reader, &table.rows[at], error) ||
             error_at(error, file->name, table.rows[at].line, "%s", error->text);
    table_free(&table);
    return ok;
}
