/* Reads as much of the shell's syntax as tells how each hole of a script is quoted. A script that
 * is malformed is left for the shell to refuse. Were a hole misjudged, its value would be split
 * into words or lost, but still not be code: it is never part of the script. */
#pragma once

#include "proto/command/pattern.h"

/* Fills in the script's holes, and adds to `mentions` the words that might name files, less their
 * quotes. Words that the shell has to expand are left out. */
void syntax_read(struct pattern *script, struct patterns *mentions);
