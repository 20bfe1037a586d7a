/* hwloc's plug-ins load GPU drivers and call X servers. Either can crash or hang, and both mpirun
 * and MPI_Init ask for them. */
#pragma once

/* Turns them off for this process and its children, by variables that are not set yet. Call it
 * before MPI or any thread starts. */
void plugins_avoid(void);
