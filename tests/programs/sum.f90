! The sum of the first million squares. Package 7 fails once; with an argument, always.
module squares
    use inspan
    implicit none
    integer(c_int64_t) :: total = 0
contains
    integer(c_int) function build(user, index, package) bind(c)
        type(c_ptr), value :: user, package
        integer(c_int64_t), value :: index
        integer(c_int64_t), target :: n
        n = index
        build = INSPAN_END
        if (n < 1000000) build = inspan_append(package, c_loc(n), c_sizeof(n))
    end function

    integer(c_int) function work(task, package, result) bind(c)
        type(c_ptr), value :: task, result
        type(inspan_bytes), value :: package
        type(inspan_bytes) :: shared
        integer(c_int64_t), pointer :: n, power, square
        if (inspan_task_index(task) == 7) then
            if (inspan_task_attempt(task) <= command_argument_count()) then
                work = inspan_fail(task, "100% unlucky")
                return
            end if
        end if
        shared = inspan_task_shared(task)
        call c_f_pointer(shared%data, power)
        call c_f_pointer(package%data, n)
        call c_f_pointer(inspan_reserve(result, c_sizeof(n)), square)
        square = n**power
        work = inspan_task_cores(task) - 2
    end function

    integer(c_int) function process(user, index, result) bind(c)
        type(c_ptr), value :: user
        integer(c_int64_t), value :: index
        type(inspan_bytes), value :: result
        integer(c_int64_t), pointer :: square
        call c_f_pointer(result%data, square)
        total = total + square
        process = 0
    end function
end module

program main
    use squares
    implicit none
    integer(c_int64_t), target :: power = 2
    type(inspan_job) :: job
    type(inspan_error) :: error

    call inspan_serve(inspan_program(work=c_funloc(work)))

    job = inspan_job(build=c_funloc(build), process=c_funloc(process), retries=1)
    job%shared = inspan_bytes(c_loc(power), c_sizeof(power))
    job%needs%cores = 2
    if (inspan_run(job, error) /= 0) then
        print "(i0, 1x, a)", inspan_exit_status(error), inspan_message(error)
    else
        print "(i0)", total
    end if
end program
