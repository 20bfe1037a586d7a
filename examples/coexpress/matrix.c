#include "matrix.h"

#include "cell.h"
#include "die.h"
#include "table.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

/* A row that is the header, unless it proves to be a title. Sample names are not needed. */
struct header {
    size_t line, filled, end;
    bool comment;
    bool like_gene; /* a name, then only values */
};

struct reader {
    struct table *table;
    struct header header;
    struct matrix matrix;
    size_t genes_room;
};

struct census {
    size_t numbers, texts;
};

static struct census count_values(const struct row *row)
{
    struct census census = {0};
    for (size_t i = 1; i < row->end; i++) {
        double value;
        census.numbers += cell_is_numeric(row->cells[i]);
        census.texts += cell_read(row->cells[i], &value) == CELL_TEXT;
    }
    return census;
}

static bool is_corner(const char *cell)
{
    static const char *const words[] = {"",   "gene", "genes", "gene_id", "geneid",
                                        "id", "name", "probe", "symbol",  NULL};
    return cell_is_among(cell, words);
}

static struct header header_from(const struct row *row)
{
    return (struct header){
        .line = row->line,
        .filled = row->filled,
        .end = row->end,
        .comment = row->cells[0][0] == '#',
        .like_gene = count_values(row).texts == 0 && !is_corner(row->cells[0]),
    };
}

static bool is_title(const struct header *above, const struct row *row)
{
    const struct census census = count_values(row);
    const bool fits = row->count == above->end || row->count == above->end + 1;
    const bool names = census.texts > census.numbers;
    if (above->filled < 2)
        return true;
    if (above->comment || above->filled == 2)
        return names || !fits;
    return names && above->filled + 1 < row->filled;
}

/* Reads up to the first gene, and returns its row. */
static const struct row *read_header(struct reader *reader)
{
    struct header *header = &reader->header;
    const struct row *row;
    while ((row = table_next(reader->table)) && is_title(header, row))
        *header = header_from(row);
    if (!row)
        table_refuse(reader->table, header->line ? header->line : 1,
                     "no genes: expected a row of sample names, then a row for each gene");
    /* Without a corner cell the header is one cell short, and so cannot be a gene. */
    if (header->like_gene && row->end <= header->end)
        table_refuse(reader->table, header->line,
                     "this looks like a gene, not a header; add a row of sample names or, if the "
                     "samples are numbered, put 'gene' in the corner cell");
    reader->matrix.sample_count = row->count > header->end ? header->end : header->end - 1;
    return row;
}

static void require_width(const struct reader *reader, const struct row *row)
{
    const struct matrix *matrix = &reader->matrix;
    if (row->count > matrix->sample_count && row->end <= matrix->sample_count + 1)
        return;
    const char *remedy = row->count <= matrix->sample_count
                             ? "write NA where a value is missing"
                             : "look for a stray separator or decimal commas";
    const bool first = matrix->gene_count == 0;
    table_refuse(reader->table, row->line, "%s on line %zu has %zu cells, but this row has %zu; %s",
                 first ? "the header" : "the first gene",
                 first ? reader->header.line : matrix->genes[0].line,
                 first ? reader->header.end : matrix->sample_count + 1, row->count, remedy);
}

static void require_name(const struct reader *reader, const struct row *row)
{
    static const char *const summaries[] = {"total", "totals",  "grand total", "sum",
                                            "mean",  "average", NULL};
    const char *name = row->cells[0];
    if (!*name)
        table_refuse(reader->table, row->line, "the first cell, for the gene's name, is empty");
    for (const char *c = name; *c; c++)
        if (iscntrl((unsigned char)*c))
            table_refuse(reader->table, row->line,
                         "the gene's name holds a tab, a line break or another control character");
    if (cell_is_among(name, summaries))
        table_refuse(reader->table, row->line, "'%s' is a summary, not a gene; remove the row",
                     name);
    if (strchr(name, '.') && cell_is_numeric(name))
        table_refuse(reader->table, row->line,
                     "'%.60s' is a value, but the first column must name the genes", name);
}

static double read_value(const struct reader *reader, const struct row *row, size_t column)
{
    static const char *const causes[] = {
        [CELL_INFINITE] = "is infinite; write NA, or add a pseudocount before taking logarithms",
        [CELL_COMMA] = "has a decimal comma or a thousands separator; write numbers as in 1234.5",
        [CELL_TEXT] = "is not a number; write NA where a value is missing",
    };
    double value;
    const char *cause = causes[cell_read(row->cells[column], &value)];
    if (cause)
        table_refuse(reader->table, row->line, "column %zu of gene '%.60s': '%.60s' %s", column + 1,
                     row->cells[0], row->cells[column], cause);
    return value;
}

static void add_gene(struct reader *reader, const struct row *row)
{
    require_width(reader, row);
    require_name(reader, row);
    struct matrix *matrix = &reader->matrix;
    matrix->genes =
        grown(matrix->genes, &reader->genes_room, matrix->gene_count + 1, sizeof *matrix->genes);
    struct matrix_gene *gene = &matrix->genes[matrix->gene_count++];
    gene->name = or_die(strdup(row->cells[0]));
    gene->values = or_die(calloc(matrix->sample_count, sizeof *gene->values));
    gene->line = row->line;
    for (size_t i = 0; i < matrix->sample_count; i++)
        gene->values[i] = read_value(reader, row, i + 1);
}

static int by_name_and_line(const void *left, const void *right)
{
    const struct matrix_gene *a = left;
    const struct matrix_gene *b = right;
    const int order = strcmp(a->name, b->name);
    return order ? order : (a->line > b->line) - (a->line < b->line);
}

static void require_distinct(const struct reader *reader)
{
    const size_t count = reader->matrix.gene_count;
    struct matrix_gene *sorted = or_die(calloc(count, sizeof *sorted));
    memcpy(sorted, reader->matrix.genes, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, by_name_and_line);
    for (size_t i = 1; i < count; i++)
        if (strcmp(sorted[i].name, sorted[i - 1].name) == 0)
            table_refuse(reader->table, sorted[i].line,
                         "gene '%.60s' is also on line %zu; rename or merge them", sorted[i].name,
                         sorted[i - 1].line);
    free(sorted);
}

/* A corner cell and a separator at the end of each row look like no corner and one sample more. */
static void drop_empty_last_sample(struct matrix *matrix)
{
    for (size_t i = 0; i < matrix->gene_count; i++)
        if (!isnan(matrix->genes[i].values[matrix->sample_count - 1]))
            return;
    matrix->sample_count -= matrix->sample_count > 1;
}

struct matrix matrix_read(const char *path)
{
    struct reader reader = {.table = table_open(path)};
    const struct row *row = read_header(&reader);
    do
        add_gene(&reader, row);
    while ((row = table_next(reader.table)));
    require_distinct(&reader);
    if (reader.matrix.sample_count == reader.header.end)
        drop_empty_last_sample(&reader.matrix);
    table_close(reader.table);
    return reader.matrix;
}

void matrix_fini(struct matrix *matrix)
{
    for (size_t i = 0; i < matrix->gene_count; i++) {
        free(matrix->genes[i].name);
        free(matrix->genes[i].values);
    }
    free(matrix->genes);
}
