/*
 * Text files as people save them. Every format that a person types is read through here, so a
 * byte-order mark, UTF-16, CRLF or CR line ends and a missing final newline never reach a parser.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"

#define TEXTFILE_SIZE_MAX ((size_t)64 << 20)

struct textfile {
    char *name; /* for messages */
    int line;   /* of what textfile_next() last returned, from 1 */
    char *text;
    char *rest;
};

/*
 * These refuse NUL and other control characters, naming the line. Close only after success.
 * After a failure errno holds the cause, which is EILSEQ for what is not text.
 */
bool textfile_open(struct textfile *file, const char *path, struct error *error);
/* For the listener, which must not wait on a FIFO or a device. */
bool textfile_open_regular(struct textfile *file, const char *path, struct error *error);
bool textfile_from(struct textfile *file, const char *name, const char *bytes, size_t length,
                   struct error *error);
/* The next line without surrounding blanks, or NULL. The caller may write within it. */
char *textfile_next(struct textfile *file);
void textfile_close(struct textfile *file);

/* The unquoted # or ; that opens the line or follows a blank, or else the line's end. */
char *textfile_find_comment(char *line);
/* Cuts the line there, and returns it trimmed. */
char *textfile_uncomment(char *line);
/* Refuses broken UTF-8, and the blanks and quotes of word processors, which only look right. */
bool textfile_check_typing(const char *text, struct error *error);
