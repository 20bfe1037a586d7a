/* The subcommands. Each gets the words from its own name on, and returns the exit status. */
#pragma once

int down_main(int argc, const char **argv);
int status_main(int argc, const char **argv);
int topo_main(int argc, const char **argv);
int up_main(int argc, const char **argv);
int workers_main(int argc, const char **argv);
