/* An empty MPI program. Each rank tells when MPI was up. */
#include "bench.h"

#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    printf("{\"at_s\": %.6f}\n", now_s());
    return MPI_Finalize();
}
