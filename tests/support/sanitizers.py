"""Collecting the reports of a sanitizer build. They go to files, since nobody reads the standard
error of a daemon."""

import re
from pathlib import Path

# Open MPI and the OpenCL drivers leak. LeakSanitizer's own suppressions cannot name their plug-ins,
# which are unloaded before it looks. So where one of them shows in a report, only the leaks count
# that were allocated by our own sources, or by a library that only we call.
FOREIGN = re.compile(r"<unknown module>|/lib(LLVM|mpi|open-|pmix|pocl)|/openmpi/")
# Only a frame with a function's name tells: a plug-in's address may since have gone to any file.
OWN = re.compile(r" in \w+ (\.\./\w|\S*/lib(crypto|jansson|popt|protobuf-c|sqlite3|ssl|uv)\.so)")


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
    return [leak for leak in leaks if OWN.search("".join(leak.splitlines()[2:3]))]


def reports(folder: Path) -> list[str]:
    found = []
    for path in folder.glob("sanitizer.*"):
        report = path.read_text(errors="replace")
        if "ERROR: AddressSanitizer" in report or "runtime error" in report:
            found.append(report)
        else:
            found += _own_leaks(report)
    return found
