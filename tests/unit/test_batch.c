/* Batches and ranges keep every item as it was, however they are cut and joined. */
#include "proto/range.h"

#include "tests/unit/chance.h"

#define ROUNDS 3000
#define ITEMS 40
#define FIRST ((UINT64_C(1) << 32) - ITEMS / 2)

static uint32_t sizes[ITEMS];

/* In runs, so that some parts have one size and others do not. */
static void choose_sizes(void)
{
    for (uint32_t i = 0, size = 0, run = 1 + below(2 * ITEMS); i < ITEMS; i++)
        sizes[i] = size = i % run ? size : below(4) * below(9);
}

static struct batch make(uint32_t from, uint32_t count)
{
    uint32_t offsets[ITEMS + 1] = {0};
    bool uniform = true;
    for (uint32_t i = 0; i < count; i++) {
        offsets[i + 1] = offsets[i] + sizes[from + i];
        uniform &= sizes[from + i] == sizes[from];
    }
    struct batch batch = {FIRST + from, count, slice_alloc(offsets[count])};
    for (uint32_t i = 0; i < count; i++)
        fill_bytes(batch.data.data + offsets[i], sizes[from + i], batch.first + i);
    for (uint32_t i = 0, origin = below(UINT32_MAX); i <= count; i++)
        offsets[i] = htole32(offsets[i] + origin);
    if (!uniform || below(4) == 0)
        batch.offsets = slice_copy(offsets, sizeof *offsets * (count + 1));
    return batch;
}

static void assert_items(const struct batch *batch, uint64_t first, uint32_t count)
{
    assert_true(batch_valid(batch));
    assert_int_equal(batch->first, first);
    assert_int_equal(batch->count, count);
    struct batch_reader reader = batch_read(batch);
    for (uint64_t index = first; index < first + count; index++) {
        size_t size;
        const uint8_t *item = batch_next(&reader, &size);
        assert_int_equal(size, sizes[index - FIRST]);
        assert_bytes(item, size, index);
    }
}

static void test_taking_and_joining(void **state)
{
    for (int round = 0; round < ROUNDS; round++) {
        choose_sizes();
        struct batch rest = make(0, ITEMS), parts[ITEMS], joined;
        size_t part_count = 0;
        for (uint32_t from = 0, count; from < ITEMS; from += count, part_count++) {
            count = 1 + below(ITEMS - from);
            parts[part_count] = batch_take(&rest, count);
            assert_items(&parts[part_count], FIRST + from, count);
            if (below(2)) {
                batch_release(&parts[part_count]);
                parts[part_count] = make(from, count);
            }
        }
        batch_release(&rest);
        assert_true(batch_join(parts, part_count, &joined));
        while (part_count > 0)
            batch_release(&parts[--part_count]);
        assert_items(&joined, FIRST, ITEMS);
        batch_release(&joined);
    }
}

static void test_equal_finds_the_item_that_differs(void **state)
{
    for (int round = 0; round < ROUNDS; round++) {
        choose_sizes();
        struct batch old = make(0, ITEMS), same = make(0, ITEMS);
        uint64_t index;
        assert_true(batch_equal(&old, &same, &index));

        const uint32_t changed = below(ITEMS);
        const bool flip = sizes[changed] > 0 && below(2);
        sizes[changed] += !flip;
        struct batch other = make(0, ITEMS);
        if (flip)
            other.data.data[batch_offset(&other, changed) + below(sizes[changed])] ^= 1;
        assert_false(batch_equal(&old, &other, &index));
        assert_int_equal(index, FIRST + changed);
        batch_release(&old);
        batch_release(&same);
        batch_release(&other);
    }
}

static void test_offsets_that_change_never_lead_outside(void **state)
{
    for (int round = 0; round < ROUNDS; round++) {
        choose_sizes();
        struct batch batch = make(0, ITEMS);
        for (int i = 0; i < 5 && batch.offsets.size; i++)
            batch.offsets.data[below(batch.offsets.size)] = below(256);
        const uint32_t from = below(ITEMS);
        struct batch part = batch_part(&batch, FIRST + from, 1 + below(ITEMS - from));
        struct batch_reader reader = batch_read(&part);
        for (uint32_t i = 0; i < part.count; i++) {
            size_t size;
            const uint8_t *item = batch_next(&reader, &size);
            assert_true(size == 0 || (item >= batch.data.data &&
                                      item + size <= batch.data.data + batch.data.size));
        }
        batch_release(&part);
        batch_release(&batch);
    }
}

static void test_what_is_not_valid(void **state)
{
    uint8_t data[6];
    uint32_t offsets[] = {htole32(0), htole32(1), htole32(5)};
    const struct slice table = {NULL, (uint8_t *)offsets, sizeof offsets};
    assert_true(batch_valid(&(struct batch){0, 2, {NULL, data, 5}, table}));
    assert_false(batch_valid(&(struct batch){0, 2, {NULL, data, 6}, table}));
    assert_false(batch_valid(&(struct batch){0, 1, {NULL, data, 1}, table}));
    assert_false(batch_valid(&(struct batch){0, 2, {NULL, data, 5}}));
    assert_false(batch_valid(&(struct batch){0, 0}));
    assert_false(batch_valid(&(struct batch){0, LIMIT_BATCH_COUNT + 1}));
    assert_false(batch_valid(&(struct batch){UINT64_MAX - 1, 2}));
}

/* Returns the indices that a list holds, a bit for each. */
static uint64_t assert_ranges(struct list *list)
{
    uint64_t held = 0, end = 0;
    LIST_EACH (struct range, range, list, node) {
        assert_true(range->batch.first >= end);
        assert_int_equal(range->history.attempts, 3);
        assert_items(&range->batch, range->batch.first, range->batch.count);
        held |= ((UINT64_C(1) << range->batch.count) - 1) << (range->batch.first - FIRST);
        end = batch_end(&range->batch);
    }
    return held;
}

static void move_some(struct list *lists)
{
    const uint64_t index = FIRST + below(ITEMS), most = 1 + below(ITEMS);
    const int from = ranges_find(&lists[1], index) != NULL;
    assert_null(ranges_find(&lists[!from], index));
    struct range *range = ranges_find(&lists[from], index);
    const uint64_t left = batch_end(&range->batch) - index;
    range = range_cut(range, index, most);
    assert_items(&range->batch, index, MIN(most, left));
    ranges_insert(&lists[!from], range);
}

static void test_ranges_move_between_lists(void **state)
{
    for (int round = 0; round < ROUNDS / 10; round++) {
        choose_sizes();
        struct list lists[2];
        list_init(&lists[0]);
        list_init(&lists[1]);
        struct range *all = range_create(make(0, ITEMS));
        all->history.attempts = 3;
        ranges_insert(&lists[0], all);
        for (int step = 0; step < 30; step++) {
            move_some(lists);
            assert_int_equal(assert_ranges(&lists[0]) ^ assert_ranges(&lists[1]),
                             (UINT64_C(1) << ITEMS) - 1);
        }
        ranges_clear(&lists[0]);
        ranges_clear(&lists[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_taking_and_joining),
        cmocka_unit_test(test_equal_finds_the_item_that_differs),
        cmocka_unit_test(test_offsets_that_change_never_lead_outside),
        cmocka_unit_test(test_what_is_not_valid),
        cmocka_unit_test(test_ranges_move_between_lists),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
