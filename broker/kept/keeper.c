#include "broker/kept/keeper.h"
void keeper_open(struct connection *connection, const Wire__Job *spec, const struct slice *shared)
{
    abort();
}
void keeper_resume(struct broker *broker)
{
}
void keeper_stop(struct broker *broker)
{
}
bool keeper_is_busy(const struct broker *broker)
{
    return false;
}
