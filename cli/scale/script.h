/* The script of an allocation, and the log that it writes in the cluster directory. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The caller frees it. `id_variable` holds the batch job's id. */
char *script_make(const char *self, const char *directory, const char *id_variable,
                  uint64_t idle_ms);

/* Quotes the log's last line and names the log; or says that there is none. The caller frees it. */
char *script_last_words(const char *directory, const char *id);

void script_remove_log(const char *directory, const char *id);
