/* Lets the front shrink again after a crowd has left. */
#pragma once

/* Call before anything of libevent's. */
void memory_prepare(void);
/* Returns free pages to the kernel. */
void memory_trim(void);
