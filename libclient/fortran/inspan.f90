! libinspan for Fortran 2008. <inspan.h> is the contract; this mirrors it, name for name.
!
!     gfortran "$(pkg-config --variable=includedir inspan)/inspan.f90" program.f90 \
!         $(pkg-config --libs inspan)
!
! Callbacks are bind(c) functions with the interfaces below, given by c_funloc. Tasks and buffers
! are type(c_ptr). A text in a job is the c_loc of characters that end in c_null_char.
module inspan
    use, intrinsic :: iso_c_binding
    implicit none

    integer(c_int), parameter :: INSPAN_END = 1
    integer(c_int), parameter :: INSPAN_CONTINUE = 0, INSPAN_STOP = 1, INSPAN_IGNORE = 2
    integer(c_int), parameter :: INSPAN_PROGRESS_AUTO = 0, INSPAN_PROGRESS_OFF = 1
    integer(c_int), parameter :: INSPAN_CAUSE_ERROR = 1, INSPAN_CAUSE_SIGNAL = 2
    integer(c_int), parameter :: INSPAN_CAUSE_EXIT = 3, INSPAN_CAUSE_TIMEOUT = 4
    integer(c_int), parameter :: INSPAN_CAUSE_WORKER = 5, INSPAN_CAUSE_MEMORY = 6
    integer(c_int), parameter :: INSPAN_CAUSE_PARENT = 7

    type, bind(c) :: inspan_error
        integer(c_int) :: code = 0
        character(kind=c_char) :: message(1020) = c_null_char
    end type

    type, bind(c) :: inspan_bytes
        type(c_ptr) :: data = c_null_ptr
        integer(c_size_t) :: size = 0
    end type

    type, bind(c) :: inspan_program
        type(c_funptr) :: work = c_null_funptr, work_gpu = c_null_funptr
        type(c_funptr) :: setup = c_null_funptr, teardown = c_null_funptr
    end type

    type, bind(c) :: inspan_failure
        integer(c_int64_t) :: index
        integer(c_int) :: cause, attempts
        type(c_ptr) :: host, message
    end type

    type, bind(c) :: inspan_needs
        integer(c_int) :: cores = 0
        real(c_double) :: gpus = 0
        integer(c_int64_t) :: memory = 0
        type(c_ptr) :: within = c_null_ptr
        integer(c_int64_t) :: reserved(4) = 0
    end type

    type, bind(c) :: inspan_job
        type(c_funptr) :: build = c_null_funptr, process = c_null_funptr
        type(c_funptr) :: failed = c_null_funptr, printed = c_null_funptr
        type(c_ptr) :: user = c_null_ptr
        type(inspan_bytes) :: shared = inspan_bytes()
        type(c_ptr) :: name = c_null_ptr
        integer(c_int64_t) :: total = 0, window = 0
        logical(c_bool) :: unordered = .false., shared_per_numa = .false.
        integer(c_int) :: retries = 0
        integer(c_int64_t) :: timeout_ms = 0
        integer(c_int) :: on_error = 0, priority = 0, progress = 0
        type(inspan_needs) :: needs = inspan_needs()
        type(c_ptr) :: alternatives = c_null_ptr
        integer(c_size_t) :: alternative_count = 0
        type(c_ptr) :: dir = c_null_ptr, program = c_null_ptr
        logical(c_bool) :: take_over = .false.
        integer(c_int64_t) :: expected_ms = 0
        integer(c_int) :: warn_signal = 0
        integer(c_int64_t) :: warn_ms = 0
    end type

    abstract interface
        integer(c_int) function inspan_build_cb(user, index, package) bind(c)
            import
            type(c_ptr), value :: user, package
            integer(c_int64_t), value :: index
        end function

        integer(c_int) function inspan_work_cb(task, package, result) bind(c)
            import
            type(c_ptr), value :: task, result
            type(inspan_bytes), value :: package
        end function

        integer(c_int) function inspan_process_cb(user, index, result) bind(c)
            import
            type(c_ptr), value :: user
            integer(c_int64_t), value :: index
            type(inspan_bytes), value :: result
        end function

        integer(c_int) function inspan_failed_cb(user, index, failure) bind(c)
            import
            type(c_ptr), value :: user
            integer(c_int64_t), value :: index
            type(inspan_failure), intent(in) :: failure
        end function

        integer(c_int) function inspan_task_count(task) bind(c)
            import
            type(c_ptr), value :: task
        end function
    end interface

    procedure(inspan_task_count), bind(c) :: inspan_task_attempt, inspan_task_cores
    procedure(inspan_task_count), bind(c) :: inspan_task_gpus, inspan_task_variant

    interface
        integer(c_int) function inspan_append(buffer, data, size) bind(c)
            import
            type(c_ptr), value :: buffer, data
            integer(c_size_t), value :: size
        end function

        type(c_ptr) function inspan_reserve(buffer, size) bind(c)
            import
            type(c_ptr), value :: buffer
            integer(c_size_t), value :: size
        end function

        integer(c_int64_t) function inspan_task_index(task) bind(c)
            import
            type(c_ptr), value :: task
        end function

        type(inspan_bytes) function inspan_task_shared(task) bind(c)
            import
            type(c_ptr), value :: task
        end function

        type(c_ptr) function inspan_task_state(task) bind(c)
            import
            type(c_ptr), value :: task
        end function

        integer(c_int) function inspan_exit_status(error) bind(c)
            import
            type(inspan_error), intent(in) :: error
        end function

        subroutine inspan_serve_sized(program, size) bind(c)
            import
            type(inspan_program), intent(in) :: program
            integer(c_size_t), value :: size
        end subroutine

        integer(c_int) function inspan_run_sized(size, job, error) bind(c)
            import
            integer(c_size_t), value :: size
            type(inspan_job), intent(in) :: job
            type(inspan_error), intent(inout) :: error
        end function

        integer(c_int) function inspan_fail_text(task, of_device, text) bind(c)
            import
            type(c_ptr), value :: task
            logical(c_bool), value :: of_device
            character(kind=c_char), intent(in) :: text(*)
        end function

        integer(c_size_t) function inspan_strlen(text) bind(c, name="strlen")
            import
            type(c_ptr), value :: text
        end function
    end interface

contains

    subroutine inspan_serve(program)
        type(inspan_program), intent(in) :: program
        call inspan_serve_sized(program, c_sizeof(program))
    end subroutine

    integer(c_int) function inspan_run(job, error)
        type(inspan_job), intent(in) :: job
        type(inspan_error), intent(out) :: error
        inspan_run = inspan_run_sized(c_sizeof(job), job, error)
    end function

    integer(c_int) function inspan_fail(task, message)
        type(c_ptr), intent(in) :: task
        character(*), intent(in) :: message
        inspan_fail = inspan_fail_text(task, .false._c_bool, message // c_null_char)
    end function

    integer(c_int) function inspan_fail_device(task, message)
        type(c_ptr), intent(in) :: task
        character(*), intent(in) :: message
        inspan_fail_device = inspan_fail_text(task, .true._c_bool, message // c_null_char)
    end function

    ! The text of a C string, such as a failure's host or message.
    function inspan_text(pointer) result(text)
        type(c_ptr), intent(in) :: pointer
        character(:), allocatable :: text
        character(kind=c_char), pointer :: letters(:)
        call c_f_pointer(pointer, letters, [inspan_strlen(pointer)])
        allocate (character(size(letters)) :: text)
        if (size(letters) > 0) text = transfer(letters, text)
    end function

    function inspan_message(error) result(text)
        type(inspan_error), intent(in), target :: error
        character(:), allocatable :: text
        text = inspan_text(c_loc(error%message))
    end function

end module
