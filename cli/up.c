/* inspan up: starts a cluster, unless one is up. */
#include "cli/capacity.h"
#include "cli/commands.h"
#include "cli/launch/request.h"
#include "cli/launch/start.h"
#include "cli/output.h"
#include "cli/query.h"
#include "cli/units.h"
#include "common/error.h"
#include "proto/limits.h"

#include <stdio.h>
#include <string.h>

struct order {
    struct request request;
    char **resources; /* ends in NULL, unless it is NULL */
    int no_workers, listen, take_over, foreground, until_idle, json;
};

static int add_resource(struct words *resources, const char *text, inspan_error *error)
{
    const char *equals = strchr(text, '=');
    unsigned count;
    if (!equals || equals == text || units_parse_count("", equals + 1, INT_MAX, &count, NULL))
        return error_set(error, INSPAN_EINVAL,
                         "--resource takes a name and a count, such as licence=5, not '%s'", text);
    const int length = (int)(equals - text);
    for (size_t i = 0; i < resources->count; i++)
        if (strncmp(resources->items[i], text, (size_t)length + 1) == 0)
            return error_set(error, INSPAN_EINVAL, "--resource names %.*s twice", length, text);
    if (resources->count == LIMIT_POOLS)
        return error_set(error, INSPAN_EINVAL, "there can be at most %d resources", LIMIT_POOLS);
    words_add(resources, text);
    return 0;
}

static int make_plan(const struct order *order, struct plan *plan, inspan_error *error)
{
    *plan = (struct plan){
        .no_workers = order->no_workers,
        .listen = order->listen,
        .take_over = order->take_over,
        .until_idle = order->until_idle,
        .foreground = order->foreground,
    };
    for (char **text = order->resources; text && *text; text++)
        if (add_resource(&plan->resources, *text, error))
            return error->code;
    return request_fill_plan(&order->request, plan, error);
}

static int announce(const struct plan *plan, const struct start *start, bool json,
                    inspan_error *error)
{
    const bool started = start->supervisor != 0;
    json_t *status = query_ask(plan->directory, "status", QUERY_TIMEOUT_MS, error);
    if (!status)
        return error->code;
    json_object_set_new(status, "started", json_boolean(started));
    if (json)
        output_json(status);
    else
        output_line("the cluster of %s is %s%s: %s", plan->directory, started ? "up" : "already up",
                    start->until_idle ? ", until it is idle" : "", capacity_describe(status).text);
    json_decref(status);
    fflush(stdout);
    return 0;
}

static int up(const struct order *order)
{
    start_close_inherited();
    struct plan plan;
    struct start start = {0};
    inspan_error error;
    int failure = make_plan(order, &plan, &error);
    if (!failure)
        failure = start_cluster(&plan, &start, &error);
    if (!failure && (order->json || !order->request.quiet))
        failure = announce(&plan, &start, order->json, &error);
    if (start.supervisor && plan.foreground)
        failure = start_await_end(&start, &error);
    plan_fini(&plan);
    if (start_interruption())
        return 128 + start_interruption();
    return failure ? output_failure(&error) : 0;
}

int up_main(int argc, const char **argv)
{
    struct order order = {0};
    const struct poptOption options[] = {
        REQUEST_OPTIONS(&order.request),
        OPTION_FLAG("no-workers", &order.no_workers, "the broker's rank does no work"),
        OPTION_LIST("resource", &order.resources, "NAME=N",
                    "something that only N packages may use at once"),
        OPTION_FLAG("listen", &order.listen, "take clients and islands of other hosts, over TLS"),
        OPTION_FLAG("take-over", &order.take_over, "the directory's last owner is gone"),
        OPTION_FLAG("foreground", &order.foreground, "stay until the cluster ends"),
        OPTION_FLAG("until-idle", &order.until_idle, "end when there is no client and no job"),
        OPTION_JSON(&order.json),
        POPT_TABLEEND,
    };
    const struct usage usage = {
        .synopsis = "up [OPTION...] [-- LAUNCHER_OPTION...]",
        .description =
            "Starts a cluster and returns when it is ready. In a batch job it takes the\n"
            "whole allocation. If its broker or launcher dies, it is started again on\n"
            "the hosts that are left.\n\n"
            "Examples:\n"
            "  inspan up\n"
            "  inspan up --hosts n1,n2,n3 -- --mca btl_tcp_if_include eth1\n",
        .options = options,
        .words = &order.request.words,
    };
    int status;
    if (options_parse(&usage, argc, argv, &status))
        status = up(&order);
    options_free(&usage);
    return status;
}
