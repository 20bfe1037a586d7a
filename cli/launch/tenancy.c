#include "cli/launch/tenancy.h"

#include "cli/launch/record.h"
#include "transport/directory.h"

#include <unistd.h>

static int take(const char *directory, bool take_over, struct claim **claim, inspan_error *error)
{
    const int failure = directory_prepare(directory, error);
    return failure ? failure : claim_take(directory, SUPERVISOR_CLAIM, take_over, claim, error);
}

int tenancy_begin(const char *directory, bool take_over, uint64_t grace_ms, struct claim **claim,
                  inspan_error *error)
{
    /* The last tenant may remove the directory under us, which shows as some system error. */
    int failure = INSPAN_ESYSTEM;
    for (int tries = 0; tries < 5 && failure == INSPAN_ESYSTEM; tries++)
        failure = take(directory, take_over, claim, error);
    if (failure)
        return failure;
    struct record record;
    if (record_read(directory, &record) && host_is_this(record.host))
        launch_end(&record.launch, grace_ms);
    record_fini(&record);
    record_remove(directory);
    return 0;
}

void tenancy_forget_broker(const char *directory, bool surely_dead)
{
    struct claim *claim;
    if (claim_take(directory, BROKER_CLAIM, surely_dead, &claim, NULL))
        return;
    directory_remove_address(directory);
    claim_release(claim);
}

void tenancy_end(const char *directory, struct claim *claim, bool clear)
{
    const bool held = claim_held(claim);
    if (held)
        record_remove(directory);
    if (held && clear)
        directory_clear(directory);
    claim_release(claim);
    if (held && clear)
        rmdir(directory); /* fails, as it should, once a newcomer has put its claim there */
}
