/* Putting a table's tokens in order: by falling count, then by bytes, which in UTF-8 is by code point. */
#pragma once

#include "table.h"

typedef struct {
    uint8_t key[16]; /* least significant first: the first eight bytes backwards, then the count negated */
    const char *token;
    size_t size;
} Ranked;

static int compare_tokens(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    int order = memcmp(a->token, b->token, a->size < b->size ? a->size : b->size);
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

/* A radix sort by key, then a plain one within equal keys. Returns which array holds the result. */
static Ranked *sort_ranked(Ranked *from, Ranked *to, size_t count) {
    size_t places[16][256] = {{0}};
    for (size_t i = 0; i < count; i++)
        for (int digit = 0; digit < 16; digit++) places[digit][from[i].key[digit]]++;
    for (int digit = 0; count && digit < 16; digit++) {
        if (places[digit][from[0].key[digit]] == count) continue;
        for (size_t value = 0, place = 0; value < 256; value++) {
            size_t of_value = places[digit][value];
            places[digit][value] = place, place += of_value;
        }
        for (size_t i = 0; i < count; i++) to[places[digit][from[i].key[digit]]++] = from[i];
        Ranked *sorted = to;
        to = from, from = sorted;
    }
    for (size_t start = 0, end; start < count; start = end) {
        for (end = start + 1; end < count && !memcmp(from[start].key, from[end].key, 16);) end++;
        if (end - start > 1) qsort(from + start, end - start, sizeof(Ranked), compare_tokens);
    }
    return from;
}

/* Append the first `most` tokens of at least `min_count`, in order, to the buffers of `into`. */
static bool rank_tokens(const Table *table, int64_t min_count, size_t most, Table *into) {
    size_t kept = 0;
    for (size_t id = 0; id < table->size; id++) kept += counts_of(table)[id] >= min_count;
    Ranked *both = malloc((2 * kept + 1) * sizeof(Ranked)), *next = both;
    if (!both) return false;
    for (size_t id = 0; id < table->size; id++) {
        if (counts_of(table)[id] < min_count) continue;
        next->token = token_of(table, id, &next->size);
        uint64_t start =
            load64(next->token) & (next->size < 8 ? (UINT64_C(1) << 8 * next->size) - 1 : UINT64_MAX);
        uint64_t key[2] = {__builtin_bswap64(start), ~(uint64_t)counts_of(table)[id]};
        memcpy(next++->key, key, sizeof key);
    }
    const Ranked *ranked = sort_ranked(both, both + kept, kept);
    int64_t end = 0;
    bool ok = reserve(&into->blob, 0) && append(&into->offsets, &end, 8);
    for (size_t i = 0; ok && i < kept && i < most; i++) {
        uint64_t count = ~load64(ranked[i].key + 8);
        end += (int64_t)ranked[i].size;
        ok = append(&into->blob, ranked[i].token, ranked[i].size) && append(&into->offsets, &end, 8) &&
             append(&into->counts, &count, 8);
    }
    free(both);
    return ok;
}
