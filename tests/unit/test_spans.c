/* Sets of spans against a word of bits, at both ends of the range of indices. */
#include "common/spans.h"

#include "tests/unit/chance.h"

#define BITS 60

struct set {
    struct spans spans;
    uint64_t bits;
};

static uint64_t origin;

/* May be empty. */
static struct span random_span(uint32_t longest)
{
    const uint32_t first = below(BITS + 1), length = below(longest + 1);
    return (struct span){origin + first, origin + (first + length > BITS ? BITS : first + length)};
}

static uint64_t bits_of(struct span span)
{
    return span_empty(span)
               ? 0
               : ((UINT64_C(1) << (span.end - span.first)) - 1) << (span.first - origin);
}

static uint64_t lowest_run(uint64_t bits)
{
    return bits & ~(bits + (bits & -bits));
}

static void assert_agrees(const struct set *set)
{
    uint64_t rest = set->bits;
    for (size_t i = 0; i < set->spans.count; i++) {
        assert_true(rest);
        assert_int_equal(bits_of(set->spans.items[i]), lowest_run(rest));
        rest -= lowest_run(rest);
    }
    assert_int_equal(rest, 0);
    assert_int_equal(set->spans.total, __builtin_popcountll(set->bits));
}

static void change(struct set *set, const struct set *other)
{
    const struct span span = random_span(below(8) ? 4 : BITS);
    const uint32_t choice = below(40);
    if (choice == 0) {
        spans_remove_all(&set->spans, &other->spans);
        set->bits &= ~other->bits;
    } else if (choice % 2) {
        spans_add(&set->spans, span);
        set->bits |= bits_of(span);
    } else {
        spans_remove(&set->spans, span);
        set->bits &= ~bits_of(span);
    }
    assert_agrees(set);
}

static void ask(const struct set *a, const struct set *b)
{
    const struct span within = random_span(below(2) ? 4 : BITS);
    const uint64_t asked = bits_of(within);
    assert_int_equal(bits_of(spans_first(&a->spans, within)), lowest_run(a->bits & asked));
    assert_int_equal(bits_of(spans_first_common(&a->spans, &b->spans, within)),
                     lowest_run(a->bits & b->bits & asked));
    assert_int_equal(spans_cover(&a->spans, within), (a->bits & asked) == asked);
}

static void run_from(uint64_t first)
{
    origin = first;
    struct set sets[2] = {0};
    for (int step = 0; step < 200000; step++) {
        change(&sets[step % 2], &sets[1 - step % 2]);
        ask(&sets[step % 2], &sets[1 - step % 2]);
    }
    spans_clear(&sets[0].spans);
    spans_clear(&sets[1].spans);
}

static void test_the_lowest_indices(void **state)
{
    run_from(0);
}

static void test_the_highest_indices(void **state)
{
    run_from(UINT64_MAX - BITS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_lowest_indices),
        cmocka_unit_test(test_the_highest_indices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
