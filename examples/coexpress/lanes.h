/* The two kinds of lane, as the callbacks of an inspan_program. */
#ifndef COEXPRESS_LANES_H
#define COEXPRESS_LANES_H

#include <inspan.h>

int cpu_setup(inspan_task *task, void **state);
int cpu_work(inspan_task *task, inspan_bytes package, inspan_buffer *result);
void cpu_teardown(void *state);

int gpu_setup(inspan_task *task, void **state);
int gpu_work(inspan_task *task, inspan_bytes package, inspan_buffer *result);
void gpu_teardown(void *state);

#endif
