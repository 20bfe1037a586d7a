"""Collecting the reports of a sanitizer build. They go to files, since nobody reads the standard
error of a daemon."""

import re
from pathlib import Path

# Open MPI and the OpenCL drivers leak. LeakSanitizer's own suppressions cannot name their plug-ins,
# which are unloaded before it looks.
FOREIGN = re.compile(
    r"<unknown module>|/lib(LLVM|clang|event|mpi|open-|pmix|pocl|OpenCL)|/openmpi/"
)
# The stack of such a leak often ends in one of these.
GO_BETWEEN = re.compile(r"/libhwloc|/libstdc\+\+|vasprintf")


def env(folder: Path) -> dict[str, str]:
    log = f"log_path={folder / 'sanitizer'}"
    return {
        "ASAN_OPTIONS": f"{log}:abort_on_error=1:handle_abort=1",
        "LSAN_OPTIONS": "exitcode=0",
        # GCC's UBSan ignores log_path beside ASan, so it aborts, and ASan logs the stack.
        "UBSAN_OPTIONS": f"{log}:halt_on_error=1:abort_on_error=1",
    }


def _own_leaks(report: str) -> list[str]:
    leaks = [part for part in report.split("\n\n") if part.startswith("Direct leak")]
    if not FOREIGN.search(report):
        return leaks

    def is_own(leak: str) -> bool:
        caller = "".join(leak.splitlines()[2:3])
        return bool(caller) and not FOREIGN.search(caller) and not GO_BETWEEN.search(caller)

    return list(filter(is_own, leaks))


def reports(folder: Path) -> list[str]:
    found = []
    for path in folder.glob("sanitizer.*"):
        report = path.read_text(errors="replace")
        if "ERROR: AddressSanitizer" in report or "runtime error" in report:
            found.append(report)
        else:
            found += _own_leaks(report)
    return found
