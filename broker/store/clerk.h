/* What a store's thread does. */
#pragma once

#include "broker/store/mailbox.h"

/* Opens the store, and answers requests up to and including the one to close it. */
void clerk_run(struct mailbox *mailbox, const struct store_options *options);
