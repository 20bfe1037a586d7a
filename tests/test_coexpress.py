"""examples/coexpress, against a reference in Python and against itself on other kinds of lane."""

import itertools
import math
import os
import random
import re
import statistics
from pathlib import Path

import pytest

from support.waiting import wait_until

RICE = os.environ.get("INSPAN_RICE_MATRIX")

# One OpenCL device, whose lane takes one core and leaves the others to CPU lanes.
OPENCL = {"options": ["--opencl-devices", "all"], "env": {"POCL_DEVICES": "pthread"}}


@pytest.fixture
def coexpress(sandbox, tree):
    return lambda *words, **run: sandbox.run(tree.coexpress, *words, **run)


@pytest.fixture
def generate(sandbox, tree):
    def write(genes, samples, seed=1):
        path = sandbox.work / f"{genes}x{samples}-{seed}.tsv"
        made = sandbox.run(tree.coexpress.with_name("coexpress-matrix"), genes, samples, seed)
        path.write_text(made.stdout)
        return path

    return write


@pytest.fixture
def two_cores():
    """With many CPU lanes a small job would be over before a device has built its kernel."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:2])
    yield
    os.sched_setaffinity(0, allowed)


def rows_of(text):
    return [line.split("\t") for line in text.splitlines()[1:]]


def read_matrix(path):
    return {
        name: [None if cell == "NA" else float(cell) for cell in cells]
        for name, *cells in rows_of(path.read_text())
    }


def pairs_by_lane(run):
    found = re.search(r"(\d+) pairs on CPU lanes, (\d+) on OpenCL lanes", run.stderr)
    return int(found[1]), int(found[2])


# ---- The reference ----


def ranks(values):
    return [sum(v < value for v in values) + (values.count(value) + 1) / 2 for value in values]


def fences(values):
    ordered = sorted(values)
    lower, upper = ordered[len(values) // 4], ordered[3 * len(values) // 4]
    return lower - 1.5 * (upper - lower), upper + 1.5 * (upper - lower)


def without_outliers(points):
    (x_low, x_high), (y_low, y_high) = map(fences, zip(*points, strict=True))
    return [(x, y) for x, y in points if x_low <= x <= x_high and y_low <= y <= y_high]


def correlation(points, method):
    xs, ys = zip(*points, strict=True)
    if len(set(xs)) == 1 or len(set(ys)) == 1:
        return math.nan
    if method == "spearman":
        xs, ys = ranks(xs), ranks(ys)
    return statistics.correlation(xs, ys)


def reference(matrix, method="pearson", threshold=0.5, min_samples=30, drop_outliers=False):
    names = list(matrix)
    for a, b in ((a, b) for i, a in enumerate(names) for b in names[:i]):
        points = [point for point in zip(matrix[a], matrix[b], strict=True) if None not in point]
        if drop_outliers and points:
            points = without_outliers(points)
        if len(points) >= min_samples and abs(r := correlation(points, method)) >= threshold:
            yield a, b, pytest.approx(r, abs=5.1e-7), len(points)


def edges_of(run):
    return [(a, b, float(r), *map(int, rest)) for a, b, r, *rest in rows_of(run.stdout)]


def awkward_matrix(path, samples):
    """Ties, outliers, gaps, constants, and values whose squares cancel or overflow."""
    draw = random.Random(samples)
    trend = [draw.gauss(0, 1) for _ in range(samples)]

    def noisy(shape):
        return [shape(value + draw.gauss(0, 0.6)) for value in trend]

    genes = {
        "plain": noisy(float),
        "falling": noisy(lambda v: -v),
        "counts": noisy(lambda v: max(0, round(2 * v))),
        "skewed": noisy(lambda v: math.exp(2 * v)),
        "offset": noisy(lambda v: 1e9 + v),
        "huge": noisy(float),
        "gaps": noisy(lambda v: v if draw.random() < 0.7 else None),
        "tied_gaps": noisy(lambda v: round(v) if draw.random() < 0.8 else None),
        "lacks_first": [None, *noisy(float)[1:]],
        "constant_but_first": [5.0] + [0.1] * (samples - 1),
        "constant": [0.1] * samples,
        "sparse": [*trend[:4], *[None] * (samples - 4)],
        "absent": [None] * samples,
    }
    written = genes | {"huge": [value * 2.0**900 for value in genes["huge"]]}
    lines = [["gene", *(f"s{i}" for i in range(samples))]]
    lines += [
        [name, *("NA" if v is None else repr(v) for v in row)] for name, row in written.items()
    ]
    path.write_text("".join("\t".join(line) + "\n" for line in lines))
    return genes


# ---- The answers ----


def test_defaults_match_the_reference(coexpress, generate):
    path = generate(70, 34)
    run = coexpress(path)
    expected = list(reference(read_matrix(path)))
    assert len(expected) > 100
    assert run.stdout.startswith("gene_a\tgene_b\tr\tsamples\n")
    assert all(re.fullmatch(r"-?[01]\.\d{6}", row[2]) for row in rows_of(run.stdout))
    assert edges_of(run) == expected
    assert f"70 genes, 34 samples, {len(expected)} edges" in run.stderr
    assert sum(pairs_by_lane(run)) == 70 * 69 // 2


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_awkward_genes_match_the_reference(coexpress, cluster, tmp_path, method):
    cluster()
    path = tmp_path / "awkward.tsv"
    for samples, drop in itertools.product([7, 40, 61], [False, True]):
        matrix = awkward_matrix(path, samples)
        words = ["--method", method, "--threshold", "0", "--min-samples", "5"]
        run = coexpress(path, *words, *["--drop-outliers"] * drop)
        assert edges_of(run) == list(reference(matrix, method, 0, 5, drop))


def test_more_samples_than_fit_in_16_bits(coexpress, generate):
    path = generate(3, 70_001)
    assert edges_of(coexpress(path, "--threshold", "0")) == list(
        reference(read_matrix(path), threshold=0)
    )


def test_one_gene_has_no_pairs(coexpress, generate):
    run = coexpress(generate(1, 6))
    assert run.stdout == "gene_a\tgene_b\tr\tsamples\n"
    assert "the matrix has 6 samples, but an edge needs 30" in run.stderr


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_planted_mixtures_are_recovered(coexpress, generate, method):
    path = generate(62, 90)
    matrix = read_matrix(path)
    run = coexpress(path, "--clusters", "--method", method)
    assert run.stdout.startswith("gene_a\tgene_b\tr\tsamples\tcluster\n")
    edges = edges_of(run)

    for a, b in ((f"mixB_{n}", f"mixA_{n}") for n in range(4)):
        points = list(zip(matrix[a], matrix[b], strict=True))
        control, treated = correlation(points[0::2], method), correlation(points[1::2], method)
        assert control > 0.7 and treated < -0.7
        assert [edge[2:] for edge in edges if edge[:2] == (a, b)] == [
            (pytest.approx(control, abs=1e-6), 45, 1),
            (pytest.approx(treated, abs=1e-6), 45, 2),
        ]

    # A pair that is one Gaussian stays whole.
    modules = {name: row for name, row in matrix.items() if name.startswith("module")}
    whole = [(*edge, 1) for edge in reference(modules, method)]
    found = {edge[:2]: edge for edge in edges}
    assert sum(found.get(edge[:2]) == edge for edge in whole) > 0.98 * len(whole) > 100


def test_clusters_that_cross_or_are_many(coexpress, tmp_path):
    """Each shape is (x, y, slope). A cluster of too few samples gives no edge, but has a number."""
    draw = random.Random(1)

    def clusters_found(shapes, sizes):
        points = [
            (x + along, y + slope * along + draw.gauss(0, 0.15))
            for (x, y, slope), size in zip(shapes, sizes, strict=True)
            for along in (draw.gauss(0, 1) for _ in range(size))
        ]
        xs, ys = zip(*points, strict=True)
        rows = [["gene", *range(len(points))], ["x", *xs], ["y", *ys]]
        text = "".join(",".join(map(str, row)) + "\n" for row in rows)
        return edges_of(coexpress("-", "--clusters", "--threshold", "0.9", input=text))

    cross = clusters_found([(0, 0, 1), (0, 0, -1)], [200, 200])
    assert sorted(round(edge[2]) for edge in cross) == [-1, 1]
    shapes = [(0, 0, 1), (15, 0, -1), (0, 15, 1), (15, 15, 1), (7, 7, -1)]
    five = clusters_found(shapes, [60, 70, 20, 80, 90])
    assert [(round(r), samples, cluster) for _, _, r, samples, cluster in five] == [
        (1, 60, 1),
        (-1, 70, 2),
        (1, 80, 4),
        (-1, 90, 5),
    ]


# ---- Kinds of lane ----


def test_opencl_lanes_give_the_same_edges(coexpress, cluster, generate, tmp_path):
    cluster(**OPENCL)
    awkward_matrix(tmp_path / "awkward.tsv", 301)
    choices = [
        [],
        ["--method", "spearman"],
        ["--drop-outliers"],
        ["--clusters"],
        ["--clusters", "--drop-outliers", "--method", "spearman"],
    ]
    for (path, pairs), words in itertools.product(
        [(generate(42, 61), 861), (tmp_path / "awkward.tsv", 78)], choices
    ):
        cpu, gpu = (
            coexpress(path, *words, "--threshold", "0", "--min-samples", "3", "--devices", devices)
            for devices in ("cpu", "gpu")
        )
        assert (pairs_by_lane(cpu), pairs_by_lane(gpu)) == ((pairs, 0), (0, pairs))
        assert len(edges_of(cpu)) > pairs / 2
        assert gpu.stdout == cpu.stdout


@pytest.mark.parametrize(
    "genes, samples, words",
    [(1500, 150, ["--method", "spearman", "--threshold", "0.8"]), (140, 60, ["--clusters"])],
    ids=["spearman", "clusters"],
)
@pytest.mark.usefixtures("two_cores")
def test_a_mixed_run_uses_both_and_gives_the_same_edges(
    coexpress, cluster, generate, genes, samples, words
):
    if cluster(**OPENCL).cores() < 2:
        pytest.skip("a CPU lane beside an OpenCL lane needs two cores")
    coexpress(generate(2, 30), "--devices", "gpu")  # so that the kernel is in the driver's cache
    path = generate(genes, samples)
    mixed = coexpress(path, *words)
    assert min(pairs_by_lane(mixed)) > 0
    assert sum(pairs_by_lane(mixed)) == genes * (genes - 1) // 2
    assert mixed.stdout_bytes == coexpress(path, *words, "--devices", "cpu").stdout_bytes


SINGLE_PRECISION = """
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void *value,
                       size_t *used)
{
    __typeof__(clGetDeviceInfo) *real = dlsym(RTLD_NEXT, "clGetDeviceInfo");
    const cl_int status = real(device, name, size, value, used);
    if (name == CL_DEVICE_DOUBLE_FP_CONFIG && value)
        *(cl_device_fp_config *)value = 0;
    return status;
}
"""


@pytest.mark.unsanitized
def test_a_device_without_doubles_takes_no_packages(coexpress, cluster, generate, sandbox):
    sandbox.run("cc", "-shared", "-fPIC", "-xc", "-", "-o", "single.so", input=SINGLE_PRECISION)
    env = {"LD_PRELOAD": str(sandbox.work / "single.so")}
    cluster(**OPENCL)
    path = generate(60, 40)
    assert pairs_by_lane(coexpress(path, "--clusters", env=env)) == (1770, 0)
    alone = coexpress(path, "--devices", "gpu", env=env, status=None)
    assert alone.returncode > 0
    assert "the device has no double precision" in alone.stderr


# ---- Jobs and output ----


@pytest.mark.usefixtures("two_cores")
def test_a_named_job_resumes(coexpress, cluster, generate, sandbox, tree):
    cluster()
    words = [generate(120, 60), "--clusters"]
    whole = coexpress(*words).stdout
    first = sandbox.spawn(tree.coexpress, *words, "--name", "net")
    wait_until(lambda: len(rows_of(first.stdout)) > 0, "the first edges")
    first.popen.kill()
    assert (sandbox.work / "net.inspan").is_dir()
    assert coexpress(*words, "--name", "net").stdout == whole
    words[0].write_text(words[0].read_text().replace("\tNA", "\t1", 1))
    changed = coexpress(*words, "--name", "net", status=2)
    assert "shared data" in changed.stderr
    assert edges_of(changed) == []


def test_write_errors_are_reported(coexpress, cluster, generate, sandbox, tree):
    cluster()
    with open("/dev/full", "wb") as full:
        run = coexpress(generate(5, 30), stdout=full, status=1)
    assert "cannot write the edges: No space left on device" in run.stderr

    # Past the header: in the middle of the job, and when the last of the output is flushed.
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$@"', "sh", tree.coexpress]
    for genes in (200, 10):
        run = sandbox.run(*limited, generate(genes, 40), "--threshold", "0", status=1)
        assert "cannot write the edges: File too large" in run.stderr


@pytest.mark.parametrize(
    "words, message",
    [
        ([], "name one matrix"),
        (["a", "b"], "name one matrix"),
        (["absent.tsv"], "cannot open absent.tsv: No such file"),
        (["."], "cannot read .: Is a directory"),
        (["m", "--method", "kendall"], "pearson or spearman, not 'kendall'"),
        (["m", "--threshold", "85"], "from 0 to 1, not '85'"),
        (["m", "--threshold", "0,5"], "from 0 to 1, not '0,5'"),
        (["m", "--min-samples", "-3"], "not '-3'"),
        (["m", "--devices", "fpga"], "auto, cpu or gpu, not 'fpga'"),
        (["m", "--colour"], "--colour: unknown option"),
    ],
)
def test_bad_usage(coexpress, words, message):
    assert message in coexpress(*words, status=2).stderr


def test_the_generator_follows_its_seed(generate):
    first = generate(30, 20, seed=7).read_text()
    assert "\tNA" in first
    assert generate(30, 20, seed=7).read_text() == first
    assert generate(30, 20, seed=8).read_text() != first


# ---- The reader ----

HEADER = "gene\ts1\ts2\ts3\ts4\ts5\n"
GENES = "007\t1.5\t2\t3.25\t4\tNA\nb\t2\t1\tNA\t5.5\t7\nc\t-1\t-2.5\t-3\t0.5\t-9\n"
CLEAN = HEADER + GENES
COMMAS = CLEAN.replace("\t", ",")

SAME = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": '\ufeff"gene"' + CLEAN[4:].replace("s1\ts2\ts3\ts4\ts5", "1\t2\t3\t4\t5"),
    "commas": COMMAS,
    "semicolons": CLEAN.replace("\t", ";"),
    "R's write.table": re.sub(r"(s\d|007|b|c)", r'"\1"', CLEAN[5:]).replace("\t", " "),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', COMMAS),
    "separators in a quoted name": COMMAS.replace("s1", '"day 1,\n""wet""; 2"'),
    "padded": COMMAS.replace(",", " , "),
    "blank rows": "\n" + COMMAS.replace("\nb", "\n\n,,,,,\n  \nb") + "\n\n",
    "title": "Rice, 2 runs; log2\n\n" + CLEAN,
    "title with commas": "Rice, dry, log2\n" + COMMAS,
    "title from a spreadsheet": "Rice,,,,,\nSaved,2024,,,,\n" + COMMAS,
    "comments": "# one\n# a, b, c, d, e, f, g\n" + COMMAS,
    "no last newline": CLEAN[:-1],
    "no corner": CLEAN[5:],
    "empty corner": CLEAN[4:],
    "no corner, padded": HEADER[5:-1] + "\t\n" + GENES,
    "separator at each end": COMMAS.replace("\n", ",\n"),
    "numbered samples": "1\t2\t3\t4\t5\n" + GENES.replace("NA", "nan"),
    "missing in any case": CLEAN.replace("NA", "na", 1).replace("NA", "NAN"),
    "empty cells": CLEAN.replace("NA", ""),
    "spreadsheet's missing": CLEAN.replace("NA", "#N/A"),
    "exponents": CLEAN.replace("3.25", "+325E-2").replace("0.5", ".5"),
}


def test_files_as_people_save_them(coexpress, cluster, tmp_path):
    cluster()
    path = tmp_path / "matrix"
    path.write_text(CLEAN)
    expected = list(reference(read_matrix(path), threshold=0, min_samples=3))
    assert len(expected) == 3
    for variant, text in SAME.items():
        path.write_bytes(text.encode())
        run = coexpress(path, "--threshold", "0", "--min-samples", "3")
        assert edges_of(run) == expected, variant
        assert "3 genes, 5 samples" in run.stderr, variant


REFUSED = {
    "short row": (CLEAN.replace("\t7\n", "\n"), 3, "has 6 cells, but this row has 5"),
    "long row": (CLEAN.replace("\t7\n", "\t7\t8\n"), 3, "has 6 cells, but this row has 7"),
    "short header": (CLEAN.replace("\ts4\ts5", ""), 2, "header on line 1 has 4 cells"),
    "decimal commas": (CLEAN.replace("\t", ";").replace(".", ","), 2, "'1,5' has a decimal comma"),
    "bare decimal commas": (COMMAS.replace(".", ","), 2, "decimal commas"),
    "duplicate": (CLEAN.replace("\nc", "\n007"), 4, "gene '007' is also on line 2"),
    "text": (CLEAN.replace("5.5", "5.5 low"), 3, "column 5 of gene 'b': '5.5 low' is not a number"),
    "hexadecimal": (CLEAN.replace("5.5", "0x10"), 3, "not a number"),
    "infinity": (CLEAN.replace("-9", "-Inf"), 4, "'-Inf' is infinite"),
    "overflow": (CLEAN.replace("-9", "1e999"), 4, "is infinite"),
    "UTF-16": (CLEAN.encode("utf-16"), 1, "UTF-16"),
    "unmarked UTF-16": (CLEAN.encode("utf-16-le"), 1, "UTF-16"),
    "gzip": (b"\x1f\x8b\x08\x00", 1, "compressed"),
    "workbook": (b"PK\x03\x04\x14\x00", 1, "save the sheet as CSV"),
    "open quote": (CLEAN.replace("\nb", '\n"b'), 3, "never closed"),
    "no name": (CLEAN.replace("\nb", "\n"), 3, "the gene's name, is empty"),
    "tab in a name": (COMMAS.replace("\nb", '\n"b\tb"'), 3, "holds a tab"),
    "no names": (re.sub(r"(?m)^\w+\t", "", CLEAN), 2, "must name the genes"),
    "no header": (GENES, 1, "looks like a gene"),
    "total": (CLEAN + "Total\t1\t2\t3\t4\t5\n", 5, "a summary, not a gene"),
    "no genes": (HEADER, 1, "no genes"),
    "empty": ("", 1, "no genes"),
    "all lines count": (
        ("Title\n\n" + CLEAN.replace("s1", '"s\n1"').replace("-9", "?")).replace("\n", "\r\n"),
        7,
        "'?' is not a number",
    ),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_wrong_or_ambiguous_files(coexpress, tmp_path, fault):
    content, line, cause = REFUSED[fault]
    (tmp_path / "matrix").write_bytes(content if isinstance(content, bytes) else content.encode())
    run = coexpress("matrix", status=2)
    assert f"matrix: line {line}: " in run.stderr
    assert cause in run.stderr
    assert run.stdout == ""


# ---- Real data ----


@pytest.mark.skipif(not RICE, reason="INSPAN_RICE_MATRIX does not name the rice matrix")
@pytest.mark.parametrize(
    "layout",
    [{"ranks": 1}, {"ranks": 4}, {"hosts": ["h1", "h2", "h3"]}],
    ids=["one rank", "four ranks", "three hosts"],
)
def test_rice_gives_what_pandas_does(coexpress, cluster, tmp_path, layout):
    """From DataFrame.corr(method, min_periods=30). docs/coexpress.md credits the data."""
    cluster(**layout)
    (tmp_path / "rice.tsv").write_bytes(Path(RICE).read_bytes())
    for words, count, total, first in [
        ([], 114_753, 71_899.70, 0.805447),
        (["--threshold", "0.85"], 2_859, 2_530.35, None),
        (["--method", "spearman"], 111_490, 69_851.95, 0.755321),
    ]:
        edges = edges_of(coexpress("rice.tsv", *words))
        assert len(edges) == count
        assert sum(abs(edge[2]) for edge in edges) == pytest.approx(total, abs=0.005)
        if first:
            assert edges[0] == ("LOC_Os01g01390", "LOC_Os01g01307", first, 60)


# ---- The other examples ----


def test_async_counts_the_primes_below_a_million(sandbox, tree):
    assert sandbox.run(tree.sum.with_name("async")).stdout == "78498\n"
