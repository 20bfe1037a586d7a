// examples/sum.c in C++17. test_install.py builds it against an installed tree.
#include <inspan.h>

#include <cstring>
#include <iostream>

static uint64_t number(inspan_bytes bytes)
{
    uint64_t n;
    std::memcpy(&n, bytes.data, sizeof n);
    return n;
}

int main()
{
    inspan_program program{};
    program.work = [](inspan_task *, inspan_bytes package, inspan_buffer *result) {
        const uint64_t square = number(package) * number(package);
        return inspan_append(result, &square, sizeof square);
    };
    inspan_serve(&program);

    uint64_t sum = 0;
    inspan_job job{};
    job.user = &sum;
    job.build = [](void *, uint64_t index, inspan_buffer *package) {
        return index < 1000000 ? inspan_append(package, &index, sizeof index) : INSPAN_END;
    };
    job.process = [](void *user, uint64_t, inspan_bytes result) {
        *static_cast<uint64_t *>(user) += number(result);
        return 0;
    };
    inspan_error error;
    if (inspan_run(&job, &error) != 0) {
        std::cerr << error.message << '\n';
        return inspan_exit_status(&error);
    }
    std::cout << sum << '\n';
}
