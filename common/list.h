/* An intrusive ring, for objects that are in several lists at once and must leave any of them
 * without knowing its head. A zeroed node is in no list. */
#pragma once

#include "common/util.h"

#include <assert.h>
#include <stdbool.h>

struct list {
    struct list *prev, *next;
};

static inline void list_init(struct list *head)
{
    head->prev = head->next = head;
}

static inline bool list_empty(const struct list *head)
{
    return head->next == head;
}

static inline bool list_linked(const struct list *node)
{
    return node->next != NULL;
}

/* Does nothing if `node` is in no list. */
static inline void list_remove(struct list *node)
{
    if (!node->next)
        return;
    node->prev->next = node->next;
    node->next->prev = node->prev;
    node->prev = node->next = NULL;
}

/* Puts `node` before `place`: at the end, if that is the head. Does nothing if it is in a list. */
static inline void list_add(struct list *place, struct list *node)
{
    if (node->next)
        return;
    assert(place->prev); /* a head, or in a list */
    node->prev = place->prev;
    node->next = place;
    place->prev->next = node;
    place->prev = node;
}

/* Has `node` in the list, or not; one that is there already keeps its place. */
static inline void list_keep(struct list *head, struct list *node, bool member)
{
    if (member)
        list_add(head, node);
    else
        list_remove(node);
}

/* Moves all of `from` into `to`, which need not be initialised. */
static inline void list_move(struct list *to, struct list *from)
{
    *to = (struct list){0};
    list_add(from, to);
    list_remove(from);
    list_init(from);
}

static inline void *list_object(const struct list *head, struct list *node, size_t offset)
{
    return node == head ? NULL : (char *)node - offset;
}

/* These give NULL past the end. */
#define LIST_FRONT(head, type, member)                                                             \
    ((type *)list_object(head, (head)->next, offsetof(type, member)))
#define LIST_BACK(head, type, member)                                                              \
    ((type *)list_object(head, (head)->prev, offsetof(type, member)))
#define LIST_AFTER(head, object, type, member)                                                     \
    ((type *)list_object(head, (object)->member.next, offsetof(type, member)))

/* The body may remove or free `item`, and no other. */
// NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` make a declaration
#define LIST_EACH(type, item, head, member)                                                        \
    for (type *item = LIST_FRONT(head, type, member), *item##_next = NULL;                         \
         item && (item##_next = LIST_AFTER(head, item, type, member), true); item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)
