#include "cli/jobs/recipe.h"

#include "cli/fields.h"
#include "cli/jobs/contact.h"
#include "cli/jobs/selection.h"
#include "cli/launch/record.h"
#include "cli/units.h"
#include "common/alloc.h"
#include "common/error.h"
#include "transport/directory.h"

#include <sys/stat.h>
#include <unistd.h>

static void add_placeholders(struct strings *words, const char *text)
{
    for (const char *at = text; at && (at = strchr(at, '{')); at++) {
        const size_t length = strcspn(at + 1, "{}");
        const bool meant = at == text || (at[-1] != '$' && at[-1] != '{');
        if (meant && length && at[length + 1] == '}')
            strings_add(words, must(strndup(at + 1, length)));
    }
}

static bool input_is(mode_t type)
{
    struct stat status;
    return fstat(STDIN_FILENO, &status) == 0 && (status.st_mode & S_IFMT) == type;
}

static void choose_standard_input(struct recipe *recipe, const Command__Template *template)
{
    struct inputs_options *inputs = &recipe->inputs;
    if (inputs->lines || inputs->commands || inputs->array || inputs->table)
        return;
    const bool wanted = template_wants_lines(template) || inputs->group || inputs->null_separated;
    if (wanted && (!inputs->sweeps || !input_is(S_IFCHR)))
        inputs->lines = "-";
    if (!wanted && !inputs->sweeps && template->n_words && input_is(S_IFIFO))
        session_say(recipe->session, "inspan: the command runs once, and standard input is not "
                                     "read; write {} or --lines - to run it for each line");
}

bool recipe_reads_terminal(const struct recipe *recipe)
{
    const struct inputs_options *inputs = &recipe->inputs;
    const char *const files[] = {inputs->lines, inputs->commands, inputs->table};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (files[i] && strcmp(files[i], "-") == 0)
            return isatty(STDIN_FILENO);
    return false;
}

static int open_inputs(struct recipe *recipe, Command__Template *template, inspan_error *error)
{
    const struct request *request = recipe->request;
    unsigned group = 0;
    if (request->group && units_parse_count("-n", request->group, INPUTS_MAX_GROUP, &group, error))
        return error->code;
    for (size_t i = 0; i < template->n_words; i++)
        add_placeholders(&recipe->placeholders, template->words[i]);
    for (size_t i = 0; i < template->n_depends; i++)
        add_placeholders(&recipe->placeholders, template->depends[i]);
    add_placeholders(&recipe->placeholders, request->workdir);
    add_placeholders(&recipe->placeholders, request->output);
    struct inputs_options *inputs = &recipe->inputs;
    *inputs = (struct inputs_options){
        .lines = request->lines,
        .commands = request->commands,
        .array = request->array,
        .table = request->table,
        .sweeps = (const char *const *)request->sweeps,
        .null_separated = request->null_separated,
        .group = group,
        .placeholders = (const char *const *)recipe->placeholders.items,
    };
    choose_standard_input(recipe, template);
    if (recipe_reads_terminal(recipe))
        session_say(recipe->session, "inspan: reading lines from the terminal; Ctrl-D ends them");
    const int code = source_open(&recipe->source, recipe->session, inputs, error);
    if (code)
        return code;
    template->columns = (char **)inputs_columns(recipe->source.inputs, &template->n_columns);
    template->lines = inputs->lines || inputs->commands || inputs->array ? MAX(group, 1) : 0;
    template->numbers = inputs->array != NULL;
    return 0;
}

static int inherit_inputs(struct recipe *recipe, Command__Template *template, inspan_error *error)
{
    const struct request *request = recipe->request;
    struct job *parent = &recipe->parent;
    if (job_find(recipe->session, &request->where, request->after_each, parent, error) ||
        job_require_kept(parent, error))
        return error->code;
    if (!parent->command)
        return error_set(error, INSPAN_EINVAL,
                         "job %s is no job of commands, so --after-each has no inputs to take",
                         parent->word);
    const Command__Template *old = command_template(parent->command);
    template->columns = old->columns;
    template->n_columns = old->n_columns;
    template->lines = old->lines;
    source_inherit(&recipe->source, recipe->session, parent);
    return 0;
}

/* A named job's results always carry stamps, so that --ignore-files may come and go. */
static int make_command(struct recipe *recipe, inspan_error *error)
{
    const struct request *request = recipe->request;
    long long seed = 0;
    if (request->seed && units_parse_integer("--seed", request->seed, 0, INT64_MAX, &seed, error))
        return error->code;
    Command__Template template = COMMAND__TEMPLATE__INIT;
    template.words = (char **)request->words;
    template.n_words = options_count(template.words);
    template.shell = request->shell && !request->commands;
    template.commands = request->commands != NULL;
    template.seed = (uint64_t)seed;
    template.workdir = request->workdir ? request->workdir : "";
    template.output = request->output ? request->output : "";
    template.depends = request->depends;
    template.n_depends = options_count(request->depends);
    template.ignore_files = !request->name;
    const int code = (request->after_each ? inherit_inputs : open_inputs)(recipe, &template, error);
    return code ? code : recipe_identify(recipe, &template, error);
}

static uint64_t count_packages(const struct recipe *recipe)
{
    struct span rest = {0, source_total(&recipe->source)};
    if (!recipe->request->only)
        return rest.end;
    uint64_t count = 0;
    for (struct span span; !span_empty(span = spans_first(&recipe->only, rest));
         rest.first = span.end)
        count += span.end - span.first;
    return count;
}

static void complete_spec(struct recipe *recipe)
{
    Wire__Job *spec = &recipe->terms.spec;
    for (char **variable = environ; *variable; variable++)
        strings_add(&recipe->environment, *variable);
    spec->environment = recipe->environment.items;
    spec->n_environment = recipe->environment.count;
    spec->name = recipe->request->name;
    spec->directory = recipe->session->here;
    spec->total = count_packages(recipe);
    spec->access =
        recipe->history.replaced ? WIRE__ACCESS__ACCESS_REPLACE : WIRE__ACCESS__ACCESS_WRITE;
}

int recipe_init(struct recipe *recipe, struct session *session, const struct request *request,
                inspan_error *error)
{
    *recipe = (struct recipe){session, request};
    if (!*session->here)
        return error_set(error, INSPAN_EINVAL, "the working directory cannot be found");
    const bool has_past = request->name && (request->update || !request->dry_run);
    if (terms_parse(&request->terms, NULL, &recipe->terms, error) ||
        (request->only && selection_parse(request->only, &recipe->only, error)) ||
        make_command(recipe, error) ||
        (has_past && history_read(&recipe->history, session, request, error)))
        return error->code;
    complete_spec(recipe);
    const uint64_t inputs = source_total(&recipe->source);
    if (inputs && selection_check(&recipe->only, inputs, error))
        return error->code;
    if (recipe->terms.spec.total > LIMIT_COMMANDS && !request->dry_run)
        return error_set(error, INSPAN_ELIMIT, "a job can have at most %llu commands",
                         (unsigned long long)LIMIT_COMMANDS);
    return 0;
}

void recipe_fini(struct recipe *recipe)
{
    source_close(&recipe->source);
    screen_fini(&recipe->screen);
    history_fini(&recipe->history);
    job_fini(&recipe->parent);
    spans_clear(&recipe->only);
    command_destroy(recipe->command);
    slice_release(&recipe->shared);
    strings_free(&recipe->placeholders);
    strings_free(&recipe->facts);
    strings_free(&recipe->after);
    strings_fini(&recipe->environment);
    free(recipe->path);
}

bool ends_with_allocation(const char *directory)
{
    struct record record;
    const bool fleeting =
        record_read(directory, &record) && record.until_idle && record_is_running_here(&record);
    record_fini(&record);
    return fleeting && directory_allocation();
}

int connect_to_compute(struct session *session, const struct whereabouts *where, bool local,
                       bool stays, const char *remedy, inspan_error *error)
{
    char directory[PATH_MAX];
    if (directory_find(where->directory, directory, error))
        return error->code;
    if (local)
        setenv("INSPAN_LOCAL", "1", 1);
    if (stays || !directory_allocation())
        return contact_start(session, directory, error);
    const int code = ends_with_allocation(directory) ? INSPAN_ENOCLUSTER
                                                     : contact_open(session, directory, error);
    if (code != INSPAN_ENOCLUSTER)
        return code;
    return error_set(error, code,
                     "no cluster is up, and one started here would end with this batch job, "
                     "perhaps before the work does; use %s, or `inspan up` and `inspan wait`",
                     remedy);
}

static int await_parent(struct session *session, struct job *parent, inspan_error *error)
{
    const int code = job_await(session, parent, false, error);
    if (code || job_is(parent, "done"))
        return code;
    return error_set(error, INSPAN_EFAILED,
                     "nothing was run: this job comes after job %s, whose state is '%s'; see "
                     "`inspan status %s`",
                     parent->word, field_text(parent->status, "state"), parent->word);
}

static int come_after(struct recipe *recipe, const char *given, bool stays, inspan_error *error)
{
    const bool kept = !stays || recipe->request->name || recipe->request->after_each;
    struct job parent = {0};
    char *store = job_resolve(recipe->session, given);
    int code = job_ask(recipe->session, "job", store ? store : given, &parent, error);
    if (!code && stays && state_is_active(parent.status))
        session_say(recipe->session, "inspan: waiting for job %s", parent.word);
    if (!code && !kept)
        code = await_parent(recipe->session, &parent, error);
    else if (!code && !(code = job_require_kept(&parent, error)))
        strings_add(&recipe->after, must_strdup(parent.reference));
    free(store);
    job_fini(&parent);
    return code;
}

int recipe_connect(struct recipe *recipe, bool stays, inspan_error *error)
{
    const struct request *request = recipe->request;
    int code = connect_to_compute(recipe->session, &request->where, request->local, stays,
                                  "`inspan run --name NAME`", error);
    for (size_t i = 0; !code && i < options_count(request->after); i++)
        code = come_after(recipe, request->after[i], stays, error);
    recipe->terms.spec.after = recipe->after.items;
    recipe->terms.spec.n_after = recipe->after.count;
    recipe->terms.spec.after_each = recipe->parent.reference;
    return code;
}
