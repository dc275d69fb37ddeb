/* The one place that knows how mbedTLS 2.28, 3.6 and 4.1 differ. */
#pragma once

/* "mbedTLS 2.28.3": the library that is running. */
const char *mbed_version(void);
