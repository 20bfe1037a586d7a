/* Names of hosts, and Slurm's way of listing them. */
#pragma once

#include "cli/launch/words.h"

/* A name goes to a remote shell, and mpirun reads more into ':', '+' and others. */
bool host_name_is_plain(const char *name);

/* Adds the names of a list such as "login,r[1-2]n[008-011,20]". False if it is no such list. */
bool hostlist_expand(const char *list, struct words *hosts);
