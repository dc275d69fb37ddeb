/* The Prometheus textfile. */
#pragma once

/* Does nothing without a metrics_file. */
void metrics_write(void);
