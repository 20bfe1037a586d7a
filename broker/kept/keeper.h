/* Kept jobs, as the rest of the broker sees them. */
#pragma once

#include "broker/connection.h"

/* Gives a client a seat at a kept job, which is made or resumed for it. */
void keeper_open(struct connection *connection, const Wire__Job *spec, const struct slice *shared);

/* Answers a query about one job, now or later. False if there is no such request. */
bool keeper_query(struct connection *connection, const Wire__Query *query);

/* Takes up the jobs that the last broker of this directory left unfinished, and sets `resumed`. */
void keeper_resume(struct broker *broker);

/* Starts no more; stores close as their jobs stop. */
void keeper_stop(struct broker *broker);

bool keeper_is_busy(const struct broker *broker);
