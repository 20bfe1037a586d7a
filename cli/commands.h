/* The subcommands. Each gets the words from its own name on, and returns the exit status. */
#pragma once

int cancel_main(int argc, const char **argv);
int down_main(int argc, const char **argv);
int forget_main(int argc, const char **argv);
int output_main(int argc, const char **argv);
int retry_main(int argc, const char **argv);
int run_main(int argc, const char **argv);
int join_main(int argc, const char **argv);
int scale_main(int argc, const char **argv);
int status_main(int argc, const char **argv);
int submit_main(int argc, const char **argv);
int topo_main(int argc, const char **argv);
int up_main(int argc, const char **argv);
int wait_main(int argc, const char **argv);
int workers_main(int argc, const char **argv);
